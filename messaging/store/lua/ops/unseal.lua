-- unseal: take lanes back into use after their deletion was undone, and tend them at once.

function ops.unseal(ids)
  for _, id in ipairs(ids) do
    local lane = lane_of(id)
    lane.sealed_until, lane.changed = 0, true
    set_timer(lane, now_ms)
  end
end
