-- skip_ready: one step of counting ready messages, by whole strips and parts in the order in which
-- they begin. It starts at `place`, or with "" at the front, and counts no more than `most`.
-- Changes nothing. Returns {how many it counted, the place before which all of those begin or
-- false at the end, the parts that go on past that place}.

local function count_waiting(item)
  local _, record, left = unpack(describe_parts({item})[1])
  local count = cjson.decode(record).waiting.count
  for strip in string.gmatch(left, '%S+') do count = count - count_of(strip) end
  return count
end

function ops.skip_ready(id, place, most)
  local lane, most_parts = lane_of(id), STEP / 10
  if place == '' and lane.spooled == 0 and call('ZCARD', lane.ready_key) == lane.ready then
    local ticket = call('ZRANGE', lane.ready_key, most, most)[1]
    return {most, ticket and sub(ticket, 1, INDEX_END) or false, NONE}
  end
  local strips = call('ZRANGE', lane.ready_key, '[' .. place, '+', 'BYLEX', 'LIMIT', 0, STEP)
  local parts = shelved(lane, '[<r' .. place, '(<s', most_parts)
  local counted, counted_before, s, p = 0, 0, 1, 1
  while strips[s] or parts[p] do
    local start, part_start = strips[s] and sub(strips[s], 1, INDEX_END), parts[p] and ends_of(parts[p])
    local count
    if start and not (part_start and part_start <= start) then
      count, s = count_of(strips[s]), s + 1
    else
      start, count, p = part_start, count_waiting(parts[p]), p + 1
    end
    if start ~= place then place, counted_before = start, counted end
    counted = counted + count
    if counted > most or s > STEP or p > most_parts then
      return {counted_before, place, describe_parts(parts_covering(lane, 'r', place))}
    end
  end
  return {counted, false, NONE}
end
