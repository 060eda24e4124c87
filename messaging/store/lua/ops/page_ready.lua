-- page_ready: what is ready after a place, or before it. Changes nothing.
-- Returns a Page of ops.py.

function ops.page_ready(id, place, limit, backwards)
  local lane = lane_of(id)
  if not backwards then
    local strips, count = strips_after(lane, place, '~', limit)
    local parts, next_part = parts_after(lane, 'r', place, '~', PARTS_A_PAGE)
    return {strips, count >= limit, describe_parts(parts), next_part}
  end
  local strips, count = ready_strips(lane, '(' .. place, '-', limit, true)
  local parts = parts_covering(lane, 'r', place)
  local earlier = shelved_backwards(lane, '(>r' .. place, '[>r', PARTS_A_PAGE + 1)
  for i = 1, math.min(#earlier, PARTS_A_PAGE) do parts[#parts + 1] = earlier[i] end
  local next_part = earlier[PARTS_A_PAGE + 1]
  return {strips, count >= limit, describe_parts(parts), next_part and (ends_of(next_part)) or false}
end
