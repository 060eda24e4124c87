-- note_restoring: refuse claims on a lane for `for_ms`, or with 0 allow them again.

function ops.note_restoring(id, for_ms)
  local lane = lane_of(id)
  if not lane.exists then return end
  lane.restoring_until, lane.gained, lane.changed = for_ms > 0 and now_ms + for_ms or 0, true, true
end
