-- What every operation of a batch shares.

local STATE, NODES, DIRECTORY, CHANGES, LANES, TIMERS, SENDERS, SHARES, LEASES, BRANCHES,
  BRANCH_SENDS = unpack(KEYS, 1, 11)

local call, format, sub, tonumber = redis.call, string.format, string.sub, tonumber

-- lane_keys maps each lane of the batch to the index of its first key.
local node, link, batch_number, known_generation, lane_keys, batch = unpack(
  cmsgpack.unpack(ARGV[1]), 1, 6)

local state = call('HMGET', STATE, 'link:' .. node, 'generation', 'routes', 'catalog', 'sequence')
local generation = tonumber(state[2]) or 0
local catalog_is_stale = (tonumber(state[4]) or 0) > known_generation
local routes_are_stale = catalog_is_stale or (tonumber(state[3]) or 0) > known_generation

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now_ms = math.floor(now_us / 1000)
local sequence = math.max(tonumber(state[5]) or 0, now_us)

local ops, used = {}, {}
for i = 1, #batch do used[batch[i][3]] = true end

-- The running operation's own arguments and keys follow these indexes of ARGV and KEYS.
local first_arg, first_key = 0, 0

local wrote = false

local function write(...)
  wrote = true
  return call(...)
end

-- Lua cannot unpack much more than this at once. Even, so that pairs stay together.
local CHUNK = 4000

local function write_all(command, key, items)
  for from = 1, #items, CHUNK do
    write(command, key, unpack(items, from, math.min(from + CHUNK - 1, #items)))
  end
end

local function read_all(command, key, items)
  if #items == 0 then return items end
  if #items <= CHUNK then return call(command, key, unpack(items)) end
  local values = {}
  for from = 1, #items, CHUNK do
    local part = call(command, key, unpack(items, from, math.min(from + CHUNK - 1, #items)))
    for i = 1, #part do values[from + i - 1] = part[i] end
  end
  return values
end
