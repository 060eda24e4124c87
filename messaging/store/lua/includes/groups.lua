-- Message groups (EXT-2, EXT-3).
--
-- A group's owner is "<consumer>!", followed by a ticket once it has the group's last message.
-- The consumer is left out once it has closed with messages of the group still unsettled: until
-- they are settled or returned, nobody may have the group. The mark "#<group>" counts those.

local KEPT_IDLE_GROUPS = 10000

local function may_take(owner, consumer, ticket)
  if not owner then return true end
  local owning, last = string.match(owner, '^([^!]*)!(.*)$')
  return owning == consumer and (last == '' or ticket <= last)
end

-- Up to `limit` of the group's tickets in the lane, or nothing if the index cannot tell: it lacks
-- those that were stored before there was one.
local function members_of(lane, group, limit)
  if call('ZCARD', lane.members_key) < lane.grouped then return nil end
  local members = call('ZRANGE', lane.members_key, '[' .. group, '(' .. group .. '~', 'BYLEX',
    'LIMIT', 0, limit)
  for i = 1, #members do members[i] = sub(members[i], #group + 1) end
  return members
end

-- Lets any consumer have a group. The others' scans have passed over its ready tickets, so these
-- are listed as returned. Past a step's worth in one batch, the scans start again instead.
local function free_group(lane, group)
  write('HDEL', lane.groups_key, group)
  if write('ZREM', lane.idle_key, group) == 1 then return end
  local allowed = STEP - (lane.offered or 0)
  local tickets = members_of(lane, group, allowed + 1)
  if not tickets or #tickets > allowed then return restart_scans(lane) end
  lane.offered = STEP - allowed + #tickets
  index_fresh(lane)
  local returned = {}
  for i, is_ready in ipairs(read_all('ZMSCORE', lane.ready_key, tickets)) do
    if is_ready then
      lane.returns = lane.returns + 1
      returned[#returned + 1] = lane.returns
      returned[#returned + 1] = tickets[i]
    end
  end
  if #returned > 0 then
    lane.returned = lane.returned + write('ZADD', lane.returned_key, unpack(returned))
    -- A claim that was chosen before this could take a later message of the group first.
    lane.epoch, lane.gained, lane.changed = lane.epoch + 1, true, true
  end
end

local function join_group(lane, group, ticket)
  lane.grouped = lane.grouped + 1
  write('ZADD', lane.members_key, 0, group .. ticket)
  write('ZREM', lane.idle_key, group)
end

-- An owner keeps a group that has no message, but only the latest of those are remembered.
local function leave_group(lane, group, ticket, closes)
  lane.grouped = lane.grouped - 1
  write('ZREM', lane.members_key, group .. ticket)
  local owner = call('HGET', lane.groups_key, group)
  if not owner then return end
  if closes and sub(owner, -#ticket) == ticket then return free_group(lane, group) end
  local others = members_of(lane, group, 1)
  if not others or #others > 0 then return end
  write('ZADD', lane.idle_key, now_us, group)
  if call('ZCARD', lane.idle_key) > KEPT_IDLE_GROUPS then
    write('HDEL', lane.groups_key, write('ZPOPMIN', lane.idle_key)[1])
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

-- The group's owner has closed.
local function disown_group(lane, group, owner)
  if call('HEXISTS', lane.marks_key, '#' .. group) == 0 then return free_group(lane, group) end
  write('HSET', lane.groups_key, group, string.match(owner, '!.*$'))
end
