-- Tickets entering and leaving a lane, and its ready and delayed indexes.
--
-- The ready index holds strips. Every other index of waiting messages holds single tickets.

local function depth_of(lane)
  return lane.ready + lane.held + lane.delayed + lane.unreadable
end

-- Counts a strip as part of the lane, or with a `sign` of -1 as part of it no more.
local function count_in(lane, strip, sign)
  local size = sign * size_of(strip)
  lane.bytes, lane.changed = lane.bytes + size, true
  if lane.guarded_until > 0 and entry_of(strip) <= lane.guarded_until then
    lane.guarded, lane.guarded_bytes = lane.guarded + sign * count_of(strip), lane.guarded_bytes + size
  end
end

-- For strips that come back to the lane, or come to it late. They replace no last value.
local function enter(lane, strips)
  for i = 1, #strips do
    local _, group, _, value = extras_of(strips[i])
    count_in(lane, strips[i], 1)
    if group ~= '' then lane.grouped = lane.grouped + 1 end
    if value ~= '' then write('HSETNX', lane.marks_key, '=' .. value, strips[i]) end
  end
end

-- For strips that were taken out of their index.
local function leave(lane, strips)
  for i = 1, #strips do
    local strip = strips[i]
    count_in(lane, strip, -1)
    if has_extras(strip) then
      local _, group, closes, value = extras_of(strip)
      if group ~= '' then leave_group(lane, group, strip, closes ~= '') end
      local mark = value ~= '' and call('HGET', lane.marks_key, '=' .. value)
      if mark and string.match(mark, '^[^@]*') == strip then
        write('HDEL', lane.marks_key, '=' .. value)
      end
    end
  end
end

local function watch_expiry(lane, ticket)
  local expires_ms = extras_of(ticket)
  if expires_ms == '0' then return end
  write('ZADD', lane.expiring_key, expires_ms, ticket)
  set_timer(lane, tonumber(expires_ms))
end

-- Only a single ticket may be given a due time.
local function make_waiting(lane, strip, due_ms)
  if due_ms > now_ms then
    write('ZADD', lane.delayed_key, due_ms, strip)
    lane.delayed = lane.delayed + 1
    set_timer(lane, due_ms)
  else
    local fresh, count = lane.fresh, count_of(strip)
    if #fresh > 0 and fresh[#fresh] > strip then lane.unsorted = true end
    fresh[#fresh + 1] = strip
    lane.ready, lane.fresh_count, lane.gained = lane.ready + count, lane.fresh_count + count, true
  end
  if has_extras(strip) then watch_expiry(lane, strip) end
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

-- Clears the side indexes of strips that have stopped waiting in Redis.
local function stop_waiting(lane, strips)
  if lane.returned > 0 then
    lane.returned = lane.returned - write_all('ZREM', lane.returned_key, strips)
  end
  local expiring
  for i = 1, #strips do
    if has_extras(strips[i]) then
      expiring = expiring or {}
      expiring[#expiring + 1] = strips[i]
    end
  end
  if expiring then write_all('ZREM', lane.expiring_key, expiring) end
  lane.changed = true
end

-- The ready strip that begins last by `place`, if it is of the same entry.
local function strip_by(lane, place)
  return call('ZRANGE', lane.ready_key, '(' .. place .. '~', '[' .. sub(place, 1, ENTRY_END),
    'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
end

-- The first ready strips between two bounds of ZRANGE that hold `wanted` messages together, or a
-- few more. Also returns how many they hold.
local function ready_strips(lane, from, to, wanted, backwards)
  local strips, count, limit = {}, 0, math.min(wanted, 10)
  while count < wanted do
    local page = backwards
      and call('ZRANGE', lane.ready_key, from, to, 'BYLEX', 'REV', 'LIMIT', 0, limit)
      or call('ZRANGE', lane.ready_key, from, to, 'BYLEX', 'LIMIT', 0, limit)
    for i = 1, #page do
      if count < wanted then strips[#strips + 1], count = page[i], count + count_of(page[i]) end
    end
    if #page < limit then break end
    from, limit = '(' .. page[#page], math.ceil((wanted - count) * #strips / count)
  end
  return strips, count
end

-- Like ready_strips(), for all that may have something after `place` and begin by `last`.
local function strips_after(lane, place, last, wanted)
  local strips, count = ready_strips(lane, '(' .. place .. '~', '(' .. last .. '~', wanted)
  local before = strip_by(lane, place)
  if before and count_of(before) > 1 then table.insert(strips, 1, before) end
  return strips, count
end

-- Returns, for each ticket, 0 if it is ready in Redis, its due time if it is delayed there, or
-- false. Also returns the longer strips that hold any of them, by ticket.
local function find_waiting(lane, tickets)
  index_fresh(lane)
  local ready = read_all('ZMSCORE', lane.ready_key, tickets)
  local delayed = lane.delayed > 0 and read_all('ZMSCORE', lane.delayed_key, tickets) or NONE
  local dues, within = {}, {}
  for i = 1, #tickets do
    local ticket = tickets[i]
    dues[i] = tonumber(ready[i] or delayed[i]) or false
    if not (dues[i] or within[ticket] or is_alone(ticket)) then
      local strip = strip_by(lane, sub(ticket, 1, INDEX_END))
      if strip and count_of(strip) > 1 and not within[sub(strip, 1, PLAIN_LENGTH)] then
        for _, its in ipairs(tickets_of({strip})) do within[its] = strip end
      end
    end
    if within[ticket] then dues[i] = 0 end
  end
  return dues, within
end

-- Takes tickets out of the ready index. `within` is from find_waiting(). What remains of a strip
-- goes back as single tickets.
local function take_ready(lane, tickets, within)
  local gone, seen, rest = {}, {}, {}
  for i = 1, #tickets do
    local strip = within[tickets[i]] or tickets[i]
    if not seen[strip] then gone[#gone + 1] = strip end
    seen[strip], seen[tickets[i]] = true, true
  end
  for ticket, strip in pairs(within) do
    if seen[strip] and not seen[ticket] then rest[#rest + 1] = ticket end
  end
  write_all('ZREM', lane.ready_key, gone)
  add_members(lane.ready_key, rest)
end

-- Takes out those of the distinct tickets that wait in Redis. Returns them and their due times.
local function take_waiting(lane, tickets)
  local taken, dues, ready, delayed = {}, {}, {}, {}
  local found, within = find_waiting(lane, tickets)
  for i, due_ms in ipairs(found) do
    if due_ms then
      taken[#taken + 1] = tickets[i]
      dues[#taken] = due_ms
      table.insert(due_ms == 0 and ready or delayed, tickets[i])
    end
  end
  if #taken == 0 then return taken, dues end
  take_ready(lane, ready, within)
  write_all('ZREM', lane.delayed_key, delayed)
  lane.ready, lane.delayed = lane.ready - #ready, lane.delayed - #delayed
  stop_waiting(lane, taken)
  return taken, dues
end

-- Deletes tickets that wait in Redis for good, adding them to the count named `outcome`. The
-- timeline has them as the event `what`.
local function remove_waiting(lane, tickets, outcome, what, note)
  local taken = take_waiting(lane, tickets)
  if #taken > 0 then
    leave(lane, taken)
    erase(lane, taken)
    lane[outcome] = lane[outcome] + #taken
    record_event(what, lane, taken, note)
  end
  return #taken
end
