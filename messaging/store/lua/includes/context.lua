-- What every operation of a batch shares. The code is loaded once, and batch.lua sets all of its
-- variables afresh for each batch. scripts.py puts the constants that Python shares before it.

local call, tonumber, unpack = redis.call, tonumber, unpack
local byte, format, sub = string.byte, string.format, string.sub

local KEYS, ARGV
local STATE, NODES, DIRECTORY, CHANGES, LANES, TIMERS, SENDERS, LEASES, BRANCHES, BRANCH_SENDS
local BLOBS, BLOB_SHARES, PARTS, SEGMENTS, SEGMENT_REVIEWS, TIMELINE

-- lane_keys maps each lane of the batch to the index of its first key.
local node, link, known_generation, lane_keys
local keeping -- by queue's lane, for how many milliseconds it keeps what has been consumed
local generation
-- Generations of the home shard's directory: the one that the node had heard of, and the last ones
-- that it has to know of before it uses the catalog, or any route, on this shard.
local known_home, catalog_changed, routes_changed
local now_us, now_ms, sequence

-- The running operation's own arguments and keys follow these among the batch's. Its blobs have
-- the numbers after this one.
local first_arg, first_key, first_blob

local ops, wrote = {}, false

local NONE = {} -- for an empty list that nobody changes

local function write(...)
  wrote = true
  return call(...)
end

-- Lua cannot unpack much more than this at once. Even, so that pairs stay together.
local CHUNK = 4000

-- Returns the sum of the replies, which are counts.
local function write_all(command, key, items)
  local count, sum = #items, 0
  for from = 1, count, CHUNK do
    wrote = true
    sum = sum + call(command, key, unpack(items, from, count - from < CHUNK and count or from + CHUNK - 1))
  end
  return sum
end

-- Adds to a sorted set whose order is that of its members' text.
local function add_members(key, members)
  local scored = {}
  for i = 1, #members do scored[2 * i - 1], scored[2 * i] = '0', members[i] end
  write_all('ZADD', key, scored)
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
