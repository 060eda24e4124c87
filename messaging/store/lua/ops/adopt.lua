-- adopt: share messages of a topic's history with a new subscription (EXT-16).
--
-- Each item is an Adoption of ops.py, and calls go from the newest message to the oldest. The mark
-- "^<history>" says how far they have come, so that repeating adds nothing. Nor do those sent since
-- the replay began, or any call after its end.
-- Returns "stale" if one may have gone to the spool since the history had made `spills`.

function ops.adopt(id, history_id, items, spills)
  local lane = lane_of(id)
  if lane.doomed == 1 or lane.replay_until <= 0 then return end
  local history, old = lane_of(history_id), {}
  for i, item in ipairs(items) do old[i] = item.in_history end
  local kept = find_waiting(history, old)
  for i = 1, history.spills ~= spills and #kept or 0 do
    if not kept[i] then return 'stale' end
  end
  local reached = call('HGET', lane.marks_key, '^' .. history_id)
  local adopted = {}
  for i, item in ipairs(items) do
    local ticket = item.ticket
    if kept[i] and entry_of(ticket) <= lane.replay_until and not (reached and old[i] >= reached) then
      change_shares(log_of(lane), sub(ticket, 2, ENTRY_END), 1)
      count_in_group(lane, ticket, 1)
      enter(lane, {ticket})
      make_waiting(lane, ticket, item.due_ms)
      lane.sent, reached = lane.sent + 1, old[i]
      adopted[#adopted + 1] = ticket
    end
  end
  record_event('adopted', lane, adopted, history_id)
  if reached then write('HSET', lane.marks_key, '^' .. history_id, reached) end
end

-- replay: begin a subscription's replay unless that was done before, or end it.
-- Returns the last sequence that it covers, or -1 once it has ended.
function ops.replay(id, ends)
  local lane = lane_of(id)
  if ends or lane.replay_until == 0 then
    sequence = sequence + 1 -- so that it is saved, and nothing later has a lower one
    lane.replay_until, lane.changed = ends and -1 or sequence, true
  end
  return lane.replay_until
end
