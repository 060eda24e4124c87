-- adopt: share messages of a topic's history with a new subscription (EXT-16).
--
-- Each item is an Adoption of ops.py. Those sent since the subscription began have reached it
-- already. Repeating adds nothing; nor does any call after one with no `history_id`, which ends
-- the replay.

function ops.adopt(id, history_id, items)
  local lane = lane_of(id)
  if lane.doomed == 1 or lane.replay_until == 0 then return end
  if not history_id then
    lane.replay_until, lane.changed = 0, true
    return
  end
  local old, new = {}, {}
  for i, item in ipairs(items) do old[i], new[i] = item.in_history, item.ticket end
  local kept, present = find_waiting(lane_of(history_id), old), find_waiting(lane, new)
  for i, ticket in ipairs(new) do
    local sequence_id = sub(ticket, 2, ENTRY_END)
    if kept[i] and not present[i] and tonumber(sequence_id) <= lane.replay_until then
      change_shares(lane, sequence_id, 1)
      enter(lane, ticket, size_of(ticket))
      make_waiting(lane, ticket, items[i].due_ms)
      lane.sent = lane.sent + 1
    end
  end
end
