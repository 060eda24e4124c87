-- seal: refuse sends to lanes that are about to be deleted, for `for_ms`.
-- Returns how many messages they hold. If they hold any, only `force` seals them.

function ops.seal(ids, force, for_ms)
  local depth = 0
  for _, id in ipairs(ids) do
    local lane = lane_of(id)
    depth = depth + lane.ready + lane.held + lane.delayed
  end
  if depth == 0 or force then
    for _, id in ipairs(ids) do
      local lane = lane_of(id)
      lane.sealed_until, lane.changed = now_ms + for_ms, true
    end
  end
  return depth
end
