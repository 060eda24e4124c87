-- disown: one step of giving up the message groups whose owner starts with `prefix`.
-- Returns the next cursor, "0" at the end.

function ops.disown(id, prefix, cursor)
  local lane = lane_of(id)
  local page = call('HSCAN', lane.groups_key, cursor, 'COUNT', STEP)
  for i = 1, #page[2], 2 do
    local group, owner = page[2][i], page[2][i + 1]
    if sub(owner, 1, #prefix) == prefix then disown_group(lane, group, owner) end
  end
  return page[1]
end
