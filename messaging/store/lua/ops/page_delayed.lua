-- page_delayed: what is delayed after a place, which is a due time of 13 digits and then a ticket's
-- place. Changes nothing. Returns a Page of ops.py, with each ticket after its due time.

function ops.page_delayed(id, place, limit)
  local lane, due_ms, its_place = lane_of(id), tonumber(sub(place, 1, 13)), sub(place, 14)
  -- Any number may share a due time, so search among them by rank.
  local low = call('ZCOUNT', lane.delayed_key, '-inf', format('(%d', due_ms))
  local high = call('ZCOUNT', lane.delayed_key, '-inf', format('%d', due_ms))
  while low < high do
    local middle = math.floor((low + high) / 2)
    local ticket = call('ZRANGE', lane.delayed_key, middle, middle)[1]
    if sub(ticket, 1, INDEX_END) <= its_place then low = middle + 1 else high = middle end
  end
  local flat, found = call('ZRANGE', lane.delayed_key, low, low + limit - 1, 'WITHSCORES'), {}
  for i = 1, #flat, 2 do found[#found + 1] = format('%013d', flat[i + 1]) .. flat[i] end
  local parts, next_part = parts_after(lane, 'd', place, '~', PARTS_A_PAGE)
  return {found, #found == limit, describe_parts(parts), next_part}
end
