-- A lane's keys and counts: read at first use, and written once when the batch ends.

-- The stored order. store/counts.py is the other half of this list.
local COUNTS = {
  'ready', 'held', 'delayed', 'bytes', 'trashed', 'sent', 'acknowledged', 'expired', 'dead',
  'removed', 'epoch', 'returns', 'returned', 'marked', 'grouped', 'sealed_until', 'doomed',
  'replay_until',
}

local lanes = {}

local function lane_of(id)
  local lane = lanes[id]
  if lane then return lane end
  local k = lane_keys[id]
  local stored = call('HGET', LANES, id)
  lane = {
    id = id, kind = sub(id, 1, 1), exists = stored ~= false,
    log_key = KEYS[k], large_key = KEYS[k + 1], ready_key = KEYS[k + 2], held_key = KEYS[k + 3],
    delayed_key = KEYS[k + 4], expiring_key = KEYS[k + 5], returned_key = KEYS[k + 6],
    marks_key = KEYS[k + 7], groups_key = KEYS[k + 8], trash_key = KEYS[k + 9],
    -- Ready tickets that are not in the index yet: a claim in this batch may spare them the trip.
    fresh = {},
  }
  local counts = stored and cmsgpack.unpack(stored) or {}
  for i = 1, #COUNTS do lane[COUNTS[i]] = counts[i] or 0 end
  lanes[id] = lane
  return lane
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
      local counts = {}
      for i = 1, #COUNTS do counts[i] = lane[COUNTS[i]] end
      fields[#fields + 1] = id
      fields[#fields + 1] = cmsgpack.pack(counts)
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
