-- page_delayed: the delayed tickets after (`due_ms`, `ticket`), which need not be there any more.
-- Changes nothing. Returns a flat list of tickets and due times.

function ops.page_delayed(id, due_ms, ticket, limit)
  local key = lane_of(id).delayed_key
  -- Any number may share a due time, so search among them by rank.
  local low = call('ZCOUNT', key, '-inf', format('(%d', due_ms))
  local high = call('ZCOUNT', key, '-inf', due_ms)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if call('ZRANGE', key, middle, middle)[1] <= ticket then low = middle + 1 else high = middle end
  end
  return call('ZRANGE', key, low, low + limit - 1, 'WITHSCORES')
end
