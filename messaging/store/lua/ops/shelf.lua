-- shelf: the first parts that a lane lists under a prefix. Changes nothing.

function ops.shelf(id, prefix, limit)
  local lane = lane_of(id)
  if lane.doomed == 1 then return NONE end
  return describe_parts(shelved(lane, '[' .. prefix, '(' .. prefix .. '~', limit))
end
