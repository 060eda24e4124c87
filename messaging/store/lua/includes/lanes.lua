-- A lane's keys and counts: read at first use, and written once when the batch ends.

local lanes

local COUNTS = '<' .. string.rep('d', COUNT_FIELDS) -- model/counts.py has their order too
local NO_COUNTS = string.rep('\0', 8 * COUNT_FIELDS)

-- One constructor, here and in pack_counts(), costs a fraction of a loop over the names.
local function lane_of(id)
  local lane = lanes[id]
  if lane then return lane end
  local k = lane_keys[id]
  local stored = call('HGET', LANES, id)
  local ready, held, delayed, bytes, trashed, sent, acknowledged, expired, dead, removed, epoch,
    returns, returned, marked, grouped, sealed_until, doomed, replay_until, exclusive, frees,
    guarded, guarded_bytes, guarded_until, spooled, spooled_bytes, unreadable, spills, returns_lost,
    fetched_ms, restoring_until, staged, staged_bytes = struct.unpack(COUNTS, stored or NO_COUNTS)
  lane = {
    id = id, kind = sub(id, 1, 1), exists = stored ~= false, changed = false, gained = false,
    log_key = KEYS[k], shares_key = KEYS[k + 1], ready_key = KEYS[k + 2], holds_key = KEYS[k + 3],
    delayed_key = KEYS[k + 4], expiring_key = KEYS[k + 5], returned_key = KEYS[k + 6],
    marks_key = KEYS[k + 7], groups_key = KEYS[k + 8], idle_key = KEYS[k + 9],
    freed_key = KEYS[k + 10], trash_key = KEYS[k + 11], sources_key = KEYS[k + 12],
    shelves_key = KEYS[k + 13],
    ready = ready, held = held, delayed = delayed, bytes = bytes, trashed = trashed, sent = sent,
    acknowledged = acknowledged, expired = expired, dead = dead, removed = removed, epoch = epoch,
    returns = returns, returned = returned, marked = marked, grouped = grouped,
    sealed_until = sealed_until, doomed = doomed, replay_until = replay_until,
    exclusive = exclusive, frees = frees, guarded = guarded, guarded_bytes = guarded_bytes,
    guarded_until = guarded_until, spooled = spooled, spooled_bytes = spooled_bytes,
    unreadable = unreadable, spills = spills, returns_lost = returns_lost, fetched_ms = fetched_ms,
    restoring_until = restoring_until, staged = staged, staged_bytes = staged_bytes,
    -- Ready strips that are not in the index yet: a claim in this batch may spare them the trip.
    fresh = {}, fresh_count = 0,
  }
  lanes[id] = lane
  return lane
end

local function pack_counts(lane)
  return struct.pack(COUNTS,
    lane.ready, lane.held, lane.delayed, lane.bytes, lane.trashed, lane.sent, lane.acknowledged,
    lane.expired, lane.dead, lane.removed, lane.epoch, lane.returns, lane.returned, lane.marked,
    lane.grouped, lane.sealed_until, lane.doomed, lane.replay_until, lane.exclusive, lane.frees,
    lane.guarded, lane.guarded_bytes, lane.guarded_until, lane.spooled, lane.spooled_bytes,
    lane.unreadable, lane.spills, lane.returns_lost, lane.fetched_ms, lane.restoring_until,
    lane.staged, lane.staged_bytes)
end

local function index_fresh(lane)
  if lane.fresh_count == 0 then return end
  add_members(lane.ready_key, lane.fresh)
  lane.fresh, lane.fresh_count = {}, 0
end

-- Makes selective consumers look at every ready ticket again.
local function restart_scans(lane)
  lane.epoch, lane.gained, lane.changed = lane.epoch + 1, true, true
end

local function set_timer(lane, at_ms)
  if not lane.timer or at_ms < lane.timer then lane.timer = at_ms end
end

-- Returns the lanes that have gained a message which is still ready, and those with a new timer.
local function save_lanes()
  local woken, timers = NONE, NONE
  for id, lane in pairs(lanes) do
    if lane.changed then
      index_fresh(lane)
      write('HSET', LANES, id, pack_counts(lane))
      if lane.gained and lane.ready > 0 then
        if woken == NONE then woken = {} end
        woken[#woken + 1] = id
        if lane.kind == 'j' then set_timer(lane, now_ms) end -- No consumer fires a schedule.
      end
    end
    if lane.timer then
      write('ZADD', TIMERS, 'LT', lane.timer, id)
      if timers == NONE then timers = {} end
      timers[#timers + 1] = {id, lane.timer}
    end
  end
  return woken, timers
end
