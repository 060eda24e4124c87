-- restore: one step of putting a bin's tickets back in their places. Returns how many.

function ops.restore(id, bin)
  local lane = lane_of(id)
  local tickets, dues = take_trash(lane, '[' .. bin .. '|', '(' .. bin .. '|~')
  for i, ticket in ipairs(tickets) do
    local _, _, _, value = extras_of(ticket)
    if value ~= '' then write('HSETNX', lane.marks_key, '=' .. value, ticket) end
    enter(lane, ticket, size_of(ticket))
    make_waiting(lane, ticket, dues[i])
  end
  if #tickets > 0 then restart_scans(lane) end
  lane.removed = lane.removed - #tickets
  return #tickets
end
