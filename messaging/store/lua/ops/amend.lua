-- amend: change the shard's part of the directory, if nobody else has since the node last heard.
--
-- `changes` is a list of {name, entry or false}. The rest is for `heed`. Returns "stale" or "ok".

local KEPT_CHANGES = 2000

-- heed: act on a change that the home shard has made in `its_generation`.
--
-- `affects` is "routes", "catalog" or false: what nodes must hear of before they send here again.
-- `doomed` lanes are dropped, and the operation's own keys deleted.
function ops.heed(its_generation, affects, doomed, key_count)
  if affects and its_generation > (tonumber(call('HGET', STATE, affects)) or 0) then
    write('HSET', STATE, affects, its_generation)
    routes_changed = math.max(routes_changed, its_generation)
    if affects == 'catalog' then catalog_changed = its_generation end
  end
  for _, id in ipairs(doomed) do
    local lane = lane_of(id)
    if lane.doomed == 0 and depth_of(lane) > 0 and has_timeline(lane) then add_event('dropped', id, NONE) end
    lane.doomed, lane.changed = 1, true
    set_timer(lane, now_ms)
  end
  for i = 1, key_count do write('UNLINK', KEYS[first_key + i]) end
end

function ops.amend(changes, ...)
  if generation ~= known_generation then return 'stale' end
  generation = generation + 1
  write('HSET', STATE, 'generation', generation)
  for _, change in ipairs(changes) do
    local name, entry = unpack(change)
    if entry then write('HSET', DIRECTORY, name, entry) else write('HDEL', DIRECTORY, name) end
  end
  write('XADD', CHANGES, 'MAXLEN', '~', KEPT_CHANGES, generation, 'c', cmsgpack.pack(changes))
  ops.heed(generation, ...)
  return 'ok'
end
