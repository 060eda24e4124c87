-- locate: where tickets are. Changes nothing.
-- Returns {due time or 0 or false for each, holder or false for each, mark or false for each}.

function ops.locate(id, tickets)
  local lane = lane_of(id)
  return {
    find_waiting(lane, tickets),
    read_all('HMGET', lane.held_key, tickets),
    read_all('HMGET', lane.marks_key, tickets),
  }
end
