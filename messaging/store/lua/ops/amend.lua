-- amend: change the directory, if nobody else has since the node last heard.
--
-- `changes` is a list of {name, entry or false}. `affects` is "routes", "catalog" or false:
-- what nodes must hear of before they send again. `replaying` lanes may adopt what was sent
-- until now. `doomed` lanes are dropped, and the operation's own keys deleted.
-- Returns "stale" or "ok".

local KEPT_CHANGES = 2000

function ops.amend(changes, affects, replaying, doomed, key_count)
  if generation ~= known_generation then return 'stale' end
  generation = generation + 1
  write('HSET', STATE, 'generation', generation, 'sequence', sequence)
  if affects then write('HSET', STATE, affects, generation) end
  for _, change in ipairs(changes) do
    local name, entry = unpack(change)
    if entry then write('HSET', DIRECTORY, name, entry) else write('HDEL', DIRECTORY, name) end
  end
  write('XADD', CHANGES, 'MAXLEN', '~', KEPT_CHANGES, generation, 'c', cmsgpack.pack(changes))
  for _, id in ipairs(replaying) do
    local lane = lane_of(id)
    lane.replay_until, lane.changed = sequence, true
  end
  for _, id in ipairs(doomed) do
    local lane = lane_of(id)
    lane.doomed, lane.changed = 1, true
    set_timer(lane, now_ms)
  end
  for i = 1, key_count do write('UNLINK', KEYS[first_key + i]) end
  return 'ok'
end
