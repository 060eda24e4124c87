-- Message groups (EXT-2, EXT-3).
--
-- A group's owner is "<consumer>!", followed by a ticket once it has the group's last message.
-- The consumer is left out once it has closed with messages of the group still unsettled: until
-- they are settled or returned, nobody may have the group. The mark "#<group>" counts those,
-- and "+<group>" all of the group's messages that are in Redis.

local KEPT_IDLE_GROUPS = 10000

local function may_take(owner, consumer, ticket)
  if not owner then return true end
  local owning, last = string.match(owner, '^([^!]*)!(.*)$')
  return owning == consumer and (last == '' or ticket <= last)
end

-- Lets any consumer have a group. The others have passed over its tickets, and learn from the
-- list of the last STEP groups freed that they may go back for them.
local function free_group(lane, group)
  write('HDEL', lane.groups_key, group)
  write('ZREM', lane.idle_key, group)
  lane.frees, lane.gained, lane.changed = lane.frees + 1, true, true
  write('ZADD', lane.freed_key, lane.frees, group)
  if lane.frees % 100 == 0 then write('ZREMRANGEBYSCORE', lane.freed_key, 0, lane.frees - STEP) end
end

local function leave_group(lane, group, ticket, closes)
  lane.grouped = lane.grouped - 1
  if closes and sub(call('HGET', lane.groups_key, group) or '', -#ticket) == ticket then
    free_group(lane, group)
  end
end

local function hold_in_group(lane, group)
  write('HINCRBY', lane.marks_key, '#' .. group, 1)
end

local function end_hold_in_group(lane, group)
  if write('HINCRBY', lane.marks_key, '#' .. group, -1) > 0 then return end
  write('HDEL', lane.marks_key, '#' .. group)
  if sub(call('HGET', lane.groups_key, group) or '', 1, 1) == '!' then free_group(lane, group) end
end

-- Counts a ticket's group as having one more message in Redis, or with a `sign` of -1 one less.
-- An owner keeps a group that has none, but only the latest of those are remembered.
local function count_in_group(lane, ticket, sign)
  local _, group = extras_of(ticket)
  if group == '' then return end
  local count = write('HINCRBY', lane.marks_key, '+' .. group, sign)
  if count == 1 and sign == 1 then write('ZREM', lane.idle_key, group) end
  if count > 0 then return end
  write('HDEL', lane.marks_key, '+' .. group)
  if call('HEXISTS', lane.groups_key, group) == 0 then return end
  write('ZADD', lane.idle_key, now_us, group)
  if call('ZCARD', lane.idle_key) <= KEPT_IDLE_GROUPS then return end
  local oldest = write('ZPOPMIN', lane.idle_key)[1]
  if call('HEXISTS', lane.marks_key, '#' .. oldest) == 0 then free_group(lane, oldest) end
end

-- The group's owner has closed.
local function disown_group(lane, group, owner)
  if call('HEXISTS', lane.marks_key, '#' .. group) == 0 then return free_group(lane, group) end
  write('HSET', lane.groups_key, group, string.match(owner, '!.*$'))
end
