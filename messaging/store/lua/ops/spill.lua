-- spill: swap waiting messages for the part that a node has written them to.
--
-- `part` is a NewPart of ops.py. Strips that have changed since the node read them stay as they
-- are, and are struck from the part. Returns how many messages have left Redis.

function ops.spill(id, part)
  local lane, strips, taken, missed = lane_of(id), part.strips, {}, {}
  if lane.doomed == 1 or call('HEXISTS', SEGMENTS, part.segment) == 0 then return 0 end
  index_fresh(lane)
  local key = #part.dues > 0 and lane.delayed_key or lane.ready_key
  for i, score in ipairs(read_all('ZMSCORE', key, strips)) do
    table.insert(tonumber(score) == (part.dues[i] or 0) and taken or missed, strips[i])
  end
  if #taken == 0 then return 0 end

  -- A selective consumer that has not heard of these returns yet will have to start afresh.
  for _, number in ipairs(lane.returned > 0 and read_all('ZMSCORE', lane.returned_key, taken) or NONE) do
    lane.returns_lost = math.max(lane.returns_lost, tonumber(number) or 0)
  end
  write_all('ZREM', key, taken)
  stop_waiting(lane, taken)
  release_entries(lane, taken)
  mark_values(lane, taken, part.id)

  write('HSET', PARTS, part.id, part.record)
  add_members(lane.shelves_key, part.items)
  count_part(part.segment, 1)
  if #missed > 0 then strike_from_part(lane, part.id, missed) end
  if part.attend_ms > 0 then set_timer(lane, part.attend_ms) end
  local count = count_all(taken)
  for i = 1, #taken do lane.spooled_bytes = lane.spooled_bytes + size_of(taken[i]) end
  lane.spooled, lane.spills = lane.spooled + count, lane.spills + 1
  return count
end
