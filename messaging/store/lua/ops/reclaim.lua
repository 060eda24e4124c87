-- reclaim: one step of returning what a dead node held. `prefix` starts its holders.
-- Returns the next cursor, "0" at the end.

function ops.reclaim(id, prefix, cursor)
  local lane = lane_of(id)
  if lane.held == 0 then return '0' end
  local page = call('HSCAN', lane.held_key, cursor, 'COUNT', STEP)
  local tickets = {}
  for i = 1, #page[2], 2 do
    if sub(page[2][i + 1], 1, #prefix) == prefix then tickets[#tickets + 1] = page[2][i] end
  end
  return_held(lane, tickets, 'orphaned', 0)
  return page[1]
end
