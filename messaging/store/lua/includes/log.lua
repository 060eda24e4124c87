-- Freeing the entries of logs. An entry stays while any ticket names it: it may hold several
-- messages, and a topic's message or a large body may be in several lanes.

local logs -- by key, what this batch has done to each log; nothing if it has touched none

local function log_of(lane)
  logs = logs or {}
  local log = logs[lane.log_key]
  if not log then
    log = {lane = lane, freed = {}, ids = {}, changes = {}, large = false}
    logs[lane.log_key] = log
  end
  return log
end

-- Changes how many tickets name an entry. A new entry starts with one.
local function change_shares(lane, id, by)
  local log = log_of(lane)
  local earlier = log.changes[id]
  if not earlier then log.ids[#log.ids + 1] = id end
  log.changes[id] = (earlier or 0) + by
end

local function save_shares(log)
  local key, ids, changes, freed = log.lane.shares_key, log.ids, log.changes, log.freed
  local stored, shared, unshared = read_all('HMGET', key, ids), {}, {}
  for i = 1, #ids do
    local id = ids[i]
    local shares = (tonumber(stored[i]) or 1) + changes[id]
    if shares > 1 then
      shared[#shared + 1] = id
      shared[#shared + 1] = format('%d', shares)
    elseif stored[i] then
      unshared[#unshared + 1] = id
    end
    if shares == 0 then freed[#freed + 1] = id end
  end
  write_all('HSET', key, shared)
  write_all('HDEL', key, unshared)
end

local function save_logs()
  if not logs then return end
  for _, log in pairs(logs) do
    if #log.ids > 0 then save_shares(log) end
    write_all('XDEL', log.lane.log_key, log.freed)
    if log.large then write_all('XDEL', log.lane.large_key, log.freed) end
  end
end

-- Forgets tickets that are in none of the lane's indexes any more.
local function erase(lane, tickets)
  if lane.marked > 0 then
    for from = 1, #tickets, CHUNK do
      lane.marked = lane.marked
        - write('HDEL', lane.marks_key, unpack(tickets, from, math.min(from + CHUNK - 1, #tickets)))
    end
  end
  local log, run_id, run = log_of(lane), nil, 0
  for i = 1, #tickets do
    local ticket = tickets[i]
    local id = sub(ticket, 2, ENTRY_END)
    if #ticket > PLAIN_LENGTH then
      local _, _, _, _, body = extras_of(ticket)
      if body ~= '' then
        change_shares(TOPICS, body, -1)
        log_of(TOPICS).large = true
      end
    end
    if id == run_id then
      run = run + 1
    else
      local alone = sub(ticket, ENTRY_END + 1, INDEX_END) == ALONE
      if alone and size_of(ticket) > LARGE_BYTES then log.large = true end
      if alone and lane.kind == 'q' then
        log.freed[#log.freed + 1] = id
      else
        if run_id then change_shares(lane, run_id, -run) end
        run_id, run = id, 1
      end
    end
  end
  if run_id then change_shares(lane, run_id, -run) end
  lane.changed = true
end
