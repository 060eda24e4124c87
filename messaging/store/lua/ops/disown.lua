-- disown: one step of freeing the message groups whose owner starts with `prefix`.
-- Returns the next cursor, "0" at the end.

function ops.disown(id, prefix, cursor)
  local lane = lane_of(id)
  local page = call('HSCAN', lane.groups_key, cursor, 'COUNT', STEP)
  local groups = {}
  for i = 1, #page[2], 2 do
    if sub(page[2][i + 1], 1, #prefix) == prefix then groups[#groups + 1] = page[2][i] end
  end
  if #groups > 0 then
    write_all('HDEL', lane.groups_key, groups)
    lane.epoch, lane.gained, lane.changed = lane.epoch + 1, true, true
  end
  return page[1]
end
