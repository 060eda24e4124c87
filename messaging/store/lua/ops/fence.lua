-- fence: make sure that a node never writes again, if its lease has ended or `force` is set.
-- With `cleared`, also forget it. Returns whether it is fenced.

function ops.fence(other, force, cleared)
  if not force and (tonumber(call('ZSCORE', NODES, other)) or 0) > now_ms then return false end
  write('HDEL', STATE, 'link:' .. other, 'reply:' .. other)
  if cleared then write('ZREM', NODES, other) else write('ZADD', NODES, 0, other) end
  if other == node then link = false end
  return true
end
