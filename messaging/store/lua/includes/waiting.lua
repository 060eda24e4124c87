-- Tickets entering and leaving a lane, and its ready and delayed indexes.

-- Counts a ticket as part of the lane.
local function enter(lane, ticket, size)
  lane.bytes, lane.changed = lane.bytes + size, true
  if #ticket > PLAIN_LENGTH then
    local _, group = extras_of(ticket)
    if group ~= '' then join_group(lane, group, ticket) end
  end
end

-- The reverse of enter(), for tickets that were taken out of their index.
local function leave(lane, tickets)
  local bytes = 0
  for i = 1, #tickets do
    local ticket = tickets[i]
    bytes = bytes + size_of(ticket)
    if #ticket > PLAIN_LENGTH then
      local _, group, closes, value = extras_of(ticket)
      if group ~= '' then leave_group(lane, group, ticket, closes ~= '') end
      if value ~= '' and call('HGET', lane.marks_key, '=' .. value) == ticket then
        write('HDEL', lane.marks_key, '=' .. value)
      end
    end
  end
  lane.bytes, lane.changed = lane.bytes - bytes, true
end

local function make_waiting(lane, ticket, due_ms)
  if due_ms > now_ms then
    write('ZADD', lane.delayed_key, due_ms, ticket)
    lane.delayed = lane.delayed + 1
    set_timer(lane, due_ms)
  else
    local fresh = lane.fresh
    if #fresh > 0 and fresh[#fresh] > ticket then lane.unsorted = true end
    fresh[#fresh + 1] = ticket
    lane.ready, lane.gained = lane.ready + 1, true
  end
  if #ticket > PLAIN_LENGTH then
    local expires_ms = extras_of(ticket)
    if expires_ms ~= '0' then
      write('ZADD', lane.expiring_key, expires_ms, ticket)
      set_timer(lane, tonumber(expires_ms))
    end
  end
  lane.changed = true
end

-- Like make_waiting(), for tickets that a selective consumer's cursor may have passed.
local function make_waiting_again(lane, tickets, due_ms)
  local returned = {}
  for i = 1, #tickets do
    make_waiting(lane, tickets[i], due_ms)
    if due_ms <= now_ms then
      returned[2 * i - 1], returned[2 * i] = lane.returns + i, tickets[i]
    end
  end
  lane.returns, lane.returned = lane.returns + #returned / 2, lane.returned + #returned / 2
  write_all('ZADD', lane.returned_key, returned)
end

-- Clears the side indexes of at most CHUNK tickets that have stopped waiting.
local function stop_waiting(lane, tickets)
  if #tickets == 0 then return end
  if lane.returned > 0 then
    lane.returned = lane.returned - write('ZREM', lane.returned_key, unpack(tickets))
  end
  local expiring
  for i = 1, #tickets do
    if #tickets[i] > PLAIN_LENGTH then
      expiring = expiring or {}
      expiring[#expiring + 1] = tickets[i]
    end
  end
  if expiring then write_all('ZREM', lane.expiring_key, expiring) end
  lane.changed = true
end

-- Returns, for each ticket, 0 if it is ready, its due time if it is delayed, or false.
local function find_waiting(lane, tickets)
  index_fresh(lane)
  local ready = read_all('ZMSCORE', lane.ready_key, tickets)
  local delayed = lane.delayed > 0 and read_all('ZMSCORE', lane.delayed_key, tickets) or {}
  local dues = {}
  for i = 1, #tickets do dues[i] = tonumber(ready[i] or delayed[i]) or false end
  return dues
end

-- Takes out those of at most CHUNK distinct tickets that wait. Returns them and their due times.
local function take_waiting(lane, tickets)
  local taken, dues, ready, delayed = {}, {}, {}, {}
  for i, due_ms in ipairs(find_waiting(lane, tickets)) do
    if due_ms then
      taken[#taken + 1] = tickets[i]
      dues[#taken] = due_ms
      table.insert(due_ms == 0 and ready or delayed, tickets[i])
    end
  end
  write_all('ZREM', lane.ready_key, ready)
  write_all('ZREM', lane.delayed_key, delayed)
  lane.ready, lane.delayed = lane.ready - #ready, lane.delayed - #delayed
  stop_waiting(lane, taken)
  return taken, dues
end

-- Deletes waiting tickets for good, adding them to the count named `outcome`.
local function remove_waiting(lane, tickets, outcome)
  local taken = take_waiting(lane, tickets)
  if #taken > 0 then
    leave(lane, taken)
    erase(lane, taken)
    lane[outcome] = lane[outcome] + #taken
  end
  return #taken
end

-- The first ready ticket of the first rank after `rank` ("" for the very first).
local function next_rank_head(lane, rank)
  local from = rank == '' and '-' or '(' .. rank .. '~'
  return call('ZRANGE', lane.ready_key, from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
end

-- With `after`, an entry of the log, only later messages count.
local function oldest_ready(lane, after)
  index_fresh(lane)
  local oldest, head = false, next_rank_head(lane, '')
  while head do
    local rank = sub(head, 1, 1)
    if after then
      local from, to = format('(%s%d~', rank, after), '(' .. rank .. '~'
      head = call('ZRANGE', lane.ready_key, from, to, 'BYLEX', 'LIMIT', 0, 1)[1]
    end
    if head and (not oldest or sub(head, 2, INDEX_END) < sub(oldest, 2, INDEX_END)) then
      oldest = head
    end
    head = next_rank_head(lane, rank)
  end
  return oldest
end

-- How many ready messages are no later than an entry of the log.
local function count_ready_until(lane, entry)
  index_fresh(lane)
  local count, head = 0, next_rank_head(lane, '')
  while head do
    local rank = sub(head, 1, 1)
    count = count + call('ZLEXCOUNT', lane.ready_key, '[' .. rank, format('(%s%d~', rank, entry))
    head = next_rank_head(lane, rank)
  end
  return count
end
