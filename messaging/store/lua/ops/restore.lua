-- restore: one step of putting back in their places the tickets that a bin has in Redis.
-- Returns how many.

function ops.restore(id, bin, note)
  local lane = lane_of(id)
  local tickets, dues = take_trash(lane, '[' .. bin .. '|', '(' .. bin .. '|~')
  enter(lane, tickets)
  record_event('restored', lane, tickets, note)
  for i, ticket in ipairs(tickets) do make_waiting(lane, ticket, dues[i]) end
  if #tickets > 0 then restart_scans(lane) end
  lane.removed = lane.removed - #tickets
  return #tickets
end
