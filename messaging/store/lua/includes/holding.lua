-- Tickets that are out for delivery.
--
-- A holder is "<who> <microseconds>", so one that has lost a ticket can never settle it again.
-- A receipt is {lane, holder, tickets}.

local function add_holds(fields, holder, tickets)
  local at = #fields
  for i = 1, #tickets do fields[at + 2 * i - 1], fields[at + 2 * i] = tickets[i], holder end
  return fields
end

local function set_holder(lane, holder, tickets)
  write_all('HSET', lane.held_key, add_holds({}, holder, tickets))
end

-- A lane that was claimed from exclusively stays with that consumer, even after it has closed,
-- until nothing is held any more (EXT-2). The mark "*" names the consumer.
local function is_reserved(lane, takers, exclusive)
  if lane.exclusive == 0 then return false end
  local consumer = call('HGET', lane.marks_key, '*')
  for i = 1, #takers do
    if takers[i].consumer == consumer then
      if not exclusive then lane.exclusive, lane.gained, lane.changed = 0, true, true end
      return false
    end
  end
  return true
end

-- Gives each taker its hand of tickets that have just left the ready index.
-- Returns a hold for each: {holder, tickets, their marks or false}.
local function hold(lane, takers, hands, exclusive)
  local holds, fields, since = {}, {}, format(' %d', now_us)
  for i = 1, #takers do
    local holder, tickets, marks = takers[i].consumer .. since, hands[i], false
    if #tickets > 0 then
      stop_waiting(lane, tickets)
      add_holds(fields, holder, tickets)
      if lane.marked > 0 then marks = read_all('HMGET', lane.marks_key, tickets) end
    end
    holds[i] = {holder, tickets, marks}
  end
  write_all('HSET', lane.held_key, fields)
  if exclusive and #fields > 0 and lane.exclusive == 0 then
    write('HSET', lane.marks_key, '*', takers[1].consumer)
    lane.exclusive = 1
  end
  lane.ready, lane.held = lane.ready - #fields / 2, lane.held + #fields / 2
  return holds
end

-- Splits tickets into those that `holder` has and those that it has lost, which it adds to `lost`
-- if given. `holder` may be a list, with one for each ticket.
-- Those of a lane that was deleted are in neither: nobody else can have them.
local function split_held(lane, holder, tickets, lost)
  local kept, count, each = {}, 0, type(holder) == 'table'
  lost = lost or {}
  if lane.exists and lane.doomed == 0 then
    local holders = read_all('HMGET', lane.held_key, tickets)
    for i = 1, #tickets do
      if holders[i] == (each and holder[i] or holder) then
        count = count + 1
        kept[count] = tickets[i]
      else
        lost[#lost + 1] = tickets[i]
      end
    end
  end
  return kept, lost
end

local function take_held(lane, tickets)
  write_all('HDEL', lane.held_key, tickets)
  lane.held, lane.changed = lane.held - #tickets, true
  if lane.exclusive == 1 and lane.held == 0 then lane.exclusive, lane.gained = 0, true end
  for i = 1, lane.grouped > 0 and #tickets or 0 do
    local _, group = extras_of(tickets[i])
    if group ~= '' then end_hold_in_group(lane, group) end
  end
end

-- Deletes held tickets for good, adding them to the count named `outcome`.
local function remove_held(lane, tickets, outcome)
  if #tickets == 0 then return end
  take_held(lane, tickets)
  leave(lane, tickets)
  erase(lane, tickets)
  lane[outcome] = lane[outcome] + #tickets
end

-- Puts held tickets back in their place. A mark is "<deliveries counted>,<crashes>,<excused>", the
-- last being how many of those deliveries do not count towards the dead-letter queue.
-- `why` is one of:
--   unseen    the application never had it: not counted
--   failed    counted
--   crashed   its consumer vanished: counted only once, which flags it (ACK-13)
--   orphaned  it was taken from its consumer, which may have had it: flagged, and excused
--   excused   the broker refused to commit it: flagged, and excused (ACK-15)
local function return_held(lane, tickets, why, due_ms)
  if #tickets == 0 then return end
  take_held(lane, tickets)
  if why ~= 'unseen' then
    local fields = {}
    for i, mark in ipairs(read_all('HMGET', lane.marks_key, tickets)) do
      if not mark then lane.marked = lane.marked + 1 end
      local counted, crashes, excused = string.match(mark or '0,0', '^(%d+),(%d+),?(%d*)$')
      counted, crashes, excused = tonumber(counted), tonumber(crashes), tonumber(excused) or 0
      if why == 'failed' or (why == 'crashed' and crashes == 0) then
        counted = counted + 1
      elseif (why == 'orphaned' and crashes == 0) or counted == 0 then
        counted, excused = counted + 1, excused + 1
      end
      if why == 'crashed' or (why == 'orphaned' and crashes == 0) then crashes = crashes + 1 end
      fields[2 * i - 1], fields[2 * i] = tickets[i], counted .. ',' .. crashes .. ',' .. excused
    end
    write_all('HSET', lane.marks_key, fields)
  end
  make_waiting_again(lane, tickets, due_ms)
end
