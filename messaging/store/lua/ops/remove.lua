-- remove: delete those of at most STEP tickets that wait in Redis, adding them to the count
-- `outcome`. With a `bin` they can be restored until it is emptied. Returns how many there were.

function ops.remove(id, tickets, outcome, bin, note)
  local lane = lane_of(id)
  if not bin then return remove_waiting(lane, tickets, outcome, outcome, note) end
  local taken, dues = take_waiting(lane, tickets)
  if #taken == 0 then return 0 end
  leave(lane, taken)
  record_event(outcome, lane, taken, note)
  local entries = {}
  for i = 1, #taken do entries[i] = format('%s|%d|%s', bin, dues[i], taken[i]) end
  add_members(lane.trash_key, entries)
  lane.trashed, lane[outcome] = lane.trashed + #taken, lane[outcome] + #taken
  set_timer(lane, tonumber(sub(bin, 1, 13)))
  return #taken
end
