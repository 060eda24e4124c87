-- seal: refuse sends to lanes that are about to be deleted, for `for_ms`.
-- Returns how many messages they hold. If that is more than `most`, they are not sealed.

function ops.seal(ids, most, for_ms)
  local depth = 0
  for _, id in ipairs(ids) do depth = depth + depth_of(lane_of(id)) + lane_of(id).staged end
  if not most or depth <= most then
    for _, id in ipairs(ids) do
      local lane = lane_of(id)
      lane.sealed_until, lane.changed = now_ms + for_ms, true
    end
  end
  return depth
end
