-- oldest: for each lane, the place of the ready message that has waited longest, or false.
-- Changes nothing.

function ops.oldest(ids)
  local places = {}
  for i, id in ipairs(ids) do
    local start = oldest_ready(lane_of(id))
    places[i] = start and sub(start, 1, INDEX_END)
  end
  return places
end
