-- A lane's keys and counts: read at first use, and written once when the batch ends.

local lanes = {}

local NO_COUNTS = {}

-- One constructor, here and in pack_counts(), costs a fraction of a loop over the names.
-- store/counts.py has the stored order too.
local function lane_of(id)
  local lane = lanes[id]
  if lane then return lane end
  local k = lane_keys[id]
  local stored = call('HGET', LANES, id)
  local c = stored and cmsgpack.unpack(stored) or NO_COUNTS
  lane = {
    id = id, kind = sub(id, 1, 1), exists = stored ~= false,
    log_key = KEYS[k], large_key = KEYS[k + 1], ready_key = KEYS[k + 2], held_key = KEYS[k + 3],
    delayed_key = KEYS[k + 4], expiring_key = KEYS[k + 5], returned_key = KEYS[k + 6],
    marks_key = KEYS[k + 7], groups_key = KEYS[k + 8], trash_key = KEYS[k + 9],
    ready = c[1] or 0, held = c[2] or 0, delayed = c[3] or 0, bytes = c[4] or 0,
    trashed = c[5] or 0, sent = c[6] or 0, acknowledged = c[7] or 0, expired = c[8] or 0,
    dead = c[9] or 0, removed = c[10] or 0, epoch = c[11] or 0, returns = c[12] or 0,
    returned = c[13] or 0, marked = c[14] or 0, grouped = c[15] or 0, sealed_until = c[16] or 0,
    doomed = c[17] or 0, replay_until = c[18] or 0,
    -- Ready tickets that are not in the index yet: a claim in this batch may spare them the trip.
    fresh = {},
  }
  lanes[id] = lane
  return lane
end

local function pack_counts(lane)
  return cmsgpack.pack({
    lane.ready, lane.held, lane.delayed, lane.bytes, lane.trashed, lane.sent, lane.acknowledged,
    lane.expired, lane.dead, lane.removed, lane.epoch, lane.returns, lane.returned, lane.marked,
    lane.grouped, lane.sealed_until, lane.doomed, lane.replay_until,
  })
end

local function index_fresh(lane)
  local fresh = lane.fresh
  if #fresh == 0 then return end
  local members = {}
  for i = 1, #fresh do members[2 * i - 1], members[2 * i] = '0', fresh[i] end
  write_all('ZADD', lane.ready_key, members)
  lane.fresh = {}
end

local function set_timer(lane, at_ms)
  if not lane.timer or at_ms < lane.timer then lane.timer = at_ms end
end

-- Returns the lanes that have gained a message which is still ready, and those with a new timer.
local function save_lanes()
  local fields, woken, timers = {}, {}, {}
  for id, lane in pairs(lanes) do
    if lane.changed then
      index_fresh(lane)
      fields[#fields + 1] = id
      fields[#fields + 1] = pack_counts(lane)
      if lane.gained and lane.ready > 0 then woken[#woken + 1] = id end
    end
    if lane.timer then
      write('ZADD', TIMERS, 'LT', lane.timer, id)
      timers[#timers + 1] = {id, lane.timer}
    end
  end
  write_all('HSET', LANES, fields)
  return woken, timers
end
