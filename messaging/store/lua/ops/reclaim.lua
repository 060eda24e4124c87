-- reclaim: one step of returning what a dead node held. `prefix` starts its holders.
-- Returns the next cursor, "0" at the end.

function ops.reclaim(id, prefix, cursor)
  local lane = lane_of(id)
  if lane.held == 0 then return '0' end
  local page = call('ZSCAN', lane.holds_key, cursor, 'COUNT', STEP / 10)
  local returned = {} -- A scan may list an item twice.
  for i = 1, #page[2], 2 do
    local strip, holder = string.match(page[2][i], '^([^|]*)|(.*)$')
    if sub(holder, 1, #prefix) == prefix and not returned[strip] then
      returned[strip] = true
      return_held(lane, holder, {strip}, 'orphaned', 0)
    end
  end
  return page[1]
end
