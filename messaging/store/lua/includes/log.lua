-- The entries of logs, and the blobs that hold their bytes.
--
-- An entry stays while any ticket in Redis names it: it may hold several messages, and a topic's
-- may be in several lanes. Its field among the log's shares is the number of those tickets, then
-- its location if it has one: " <blob of the entry> <blob of the whole message> <patch>", as
-- entries.py describes it. With no field, one ticket names it and it lies in the log itself. An entry
-- that is lent has a pointer into the spool in place of its blob.
--
-- A blob stays while any entry names it. Both counts are written once, when the batch ends.

local logs -- by key, what this batch has done to each log; nothing if it has touched none
local blob_changes -- by how many entries each blob's count changes; nothing if none does

local function change_blob(number, by)
  blob_changes = blob_changes or {}
  blob_changes[number] = (blob_changes[number] or 0) + by
end

-- Returns the number of the running operation's `n`th blob, for an entry that is to name it.
local function use_blob(n)
  local number = first_blob + n
  change_blob(number, 1)
  return number
end

-- Finds the `count` blobs that were added just before this call, or else adds them from the end of
-- ARGV. `last_seen` ended the batch before: any between the two belong to a call that never ran.
-- Returns the next `last_seen`, which is the number after theirs.
local function find_blobs(count, are_arguments, last_seen)
  for n = 1, are_arguments and count or 0 do call('XADD', BLOBS, '0-*', 'm', ARGV[#ARGV - count + n]) end
  -- Every command that tells the last id also copies the last entry, so add an empty one.
  local last = tonumber(sub(write('XADD', BLOBS, '0-*', 'm', ''), 3))
  for number = math.min(last_seen + 1, last - count), last do change_blob(number, -1) end
  return last
end

local function save_blobs()
  local numbers, changes, shared, unshared, freed = {}, {}, {}, {}, {}
  for number, by in pairs(blob_changes) do
    if by ~= 0 then numbers[#numbers + 1], changes[#changes + 1] = format('%d', number), by end
  end
  for i, stored in ipairs(read_all('HMGET', BLOB_SHARES, numbers)) do
    local shares = (tonumber(stored) or 1) + changes[i]
    if shares > 1 then
      shared[#shared + 1] = numbers[i]
      shared[#shared + 1] = format('%d', shares)
    elseif stored then
      unshared[#unshared + 1] = numbers[i]
    end
    if shares == 0 then freed[#freed + 1] = '0-' .. numbers[i] end
  end
  write_all('HSET', BLOB_SHARES, shared)
  write_all('HDEL', BLOB_SHARES, unshared)
  write_all('XDEL', BLOBS, freed)
end

local function log_of(lane)
  logs = logs or {}
  local log = logs[lane.log_key]
  if not log then
    log = {lane = lane, ids = {}, changes = {}, locations = {}}
    logs[lane.log_key] = log
  end
  return log
end

-- Changes how many tickets name an entry. A new entry starts with one.
local function change_shares(log, id, by)
  local earlier = log.changes[id]
  if not earlier then log.ids[#log.ids + 1] = id end
  log.changes[id] = (earlier or 0) + by
end

-- Begins an entry that has blobs, or is lent. A `blob` of 0 says that the entry itself is in the log.
local function locate_entry(log, id, shares, blob, whole_blob, patch)
  log.locations[id] = format(type(blob) == 'string' and ' %s %d ' or ' %d %d ', blob, whole_blob) .. patch
  change_shares(log, id, shares - 1)
end

-- Returns the blob with the whole of a large message, for another entry that is to name it.
local function borrow_whole(lane, id)
  local location = log_of(lane).locations[id] or call('HGET', lane.shares_key, id)
  local number = tonumber(string.match(location, ' %d+ (%d+) '))
  change_blob(number, 1)
  return number
end

local function save_log(log)
  local key, ids, changes, locations = log.lane.shares_key, log.ids, log.changes, log.locations
  local stored, kept, dropped, freed = read_all('HMGET', key, ids), {}, {}, {}
  for i = 1, #ids do
    local id, shares, location = ids[i], 1, locations[ids[i]] or ''
    if stored[i] then shares, location = string.match(stored[i], '^(%d+)(.*)$') end
    shares = shares + changes[id]
    if shares > 1 or (shares == 1 and location ~= '') then
      kept[#kept + 1] = id
      kept[#kept + 1] = format('%d', shares) .. location
    elseif stored[i] then
      dropped[#dropped + 1] = id
    end
    if shares == 0 then
      local blob, whole_blob = string.match(location, '^ (%d+) (%d+)') -- Neither, if it is lent.
      if location == '' or blob == '0' then
        freed[#freed + 1] = id
      elseif blob then
        change_blob(tonumber(blob), -1)
      end
      if blob and whole_blob ~= '0' then change_blob(tonumber(whole_blob), -1) end
    end
  end
  write_all('HSET', key, kept)
  write_all('HDEL', key, dropped)
  write_all('XDEL', log.lane.log_key, freed)
  logs[log.lane.log_key] = nil
end

local function save_logs()
  for _, log in pairs(logs or NONE) do save_log(log) end
  if blob_changes then save_blobs() end
end

-- Gives up the entries of strips that have left Redis.
local function release_entries(lane, strips)
  local log = log_of(lane)
  for i = 1, #strips do
    change_shares(log, sub(strips[i], 2, ENTRY_END), -count_of(strips[i]))
    if has_extras(strips[i]) then count_in_group(lane, strips[i], -1) end
  end
end

local function forget_marks(lane, strips)
  if lane.marked == 0 then return end
  lane.marked = lane.marked - write_all('HDEL', lane.marks_key, tickets_of(strips))
end

-- Forgets strips that are in none of the lane's indexes any more.
local function erase(lane, strips)
  forget_marks(lane, strips)
  release_entries(lane, strips)
  lane.changed = true
end
