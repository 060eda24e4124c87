-- Tickets that are out for delivery.
--
-- The index of holds has an item "<strip>|<holder>" for each. A holder is "<who> <microseconds>",
-- so one that has lost a ticket can never settle it again. A receipt is {lane, holder, strips}.

local function add_holds(items, holder, strips)
  local at, ending = #items, '|' .. holder
  for i = 1, #strips do items[at + i] = strips[i] .. ending end
  return items
end

local function pass_holds(lane, strips, from_holder, to_holder)
  write_all('ZREM', lane.holds_key, add_holds({}, from_holder, strips))
  add_members(lane.holds_key, add_holds({}, to_holder, strips))
end

-- Returns the holder of each held ticket that has the same rank and entry as `ticket`, and the
-- items of those strips that are longer than one.
local function holders_around(lane, ticket)
  local start, holders, longer = sub(ticket, 1, ENTRY_END), {}, {}
  for _, item in ipairs(call('ZRANGE', lane.holds_key, '[' .. start, '(' .. start .. '~', 'BYLEX')) do
    local strip, holder = string.match(item, '^([^|]*)|(.*)$')
    for _, its in ipairs(tickets_of({strip})) do holders[its] = holder end
    if count_of(strip) > 1 then longer[#longer + 1] = item end
  end
  return holders, longer
end

-- A lane that was claimed from exclusively stays with that consumer, even after it has closed,
-- until nothing is held any more (EXT-2). The mark "*" names the consumer.
-- Nobody may claim from one that is being restored out of order.
local function is_reserved(lane, takers, exclusive)
  if lane.restoring_until > now_ms then return true end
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

-- Counts how long messages have waited, unless they have been delivered before or are replayed.
local function tally_waiting(lane, strips, marks)
  local at = 1
  for i = 1, #strips do
    local count = count_of(strips[i])
    if not (marks and marks[at]) and byte(strips[i]) ~= byte(HISTORY_RANK) then
      tally('waiting', lane, entry_of(strips[i]), count)
    end
    at = at + count
  end
end

-- Gives each taker its hand of strips that have just left the ready index.
-- Returns a hold for each: {holder, strips, the mark of each ticket or false}.
local function hold(lane, takers, hands, exclusive)
  local holds, items, count, since = {}, {}, 0, format(' %d', now_us)
  for i = 1, #takers do
    local holder, strips, marks = takers[i].consumer .. since, hands[i], false
    if #strips > 0 then
      stop_waiting(lane, strips)
      add_holds(items, holder, strips)
      count = count + count_all(strips)
      if lane.marked > 0 then marks = read_all('HMGET', lane.marks_key, tickets_of(strips)) end
      record_event('delivered', lane, strips, takers[i].note)
      tally_waiting(lane, strips, marks)
    end
    holds[i] = {holder, strips, marks}
  end
  add_members(lane.holds_key, items)
  if exclusive and count > 0 and lane.exclusive == 0 then
    write('HSET', lane.marks_key, '*', takers[1].consumer)
    lane.exclusive = 1
  end
  lane.ready, lane.held = lane.ready - count, lane.held + count
  return holds
end

-- Cuts the held strips that overlap a receipt's `strip` into single tickets, and sorts its own
-- into those that `holder` has and those that it has lost.
local function sort_out(lane, holder, strip, kept, lost)
  local holders, longer = holders_around(lane, strip)
  for _, item in ipairs(longer) do
    local its_strip, its_holder = string.match(item, '^([^|]*)|(.*)$')
    if its_holder == holder then
      write('ZREM', lane.holds_key, item)
      add_members(lane.holds_key, add_holds({}, holder, tickets_of({its_strip})))
    end
  end
  for _, ticket in ipairs(tickets_of({strip})) do
    table.insert(holders[ticket] == holder and kept or lost, ticket)
  end
end

-- Returns the strips that `holder` has, as the index lists them, and the tickets that it has lost,
-- which it adds to `lost` if given.
-- Those of a lane that was deleted are in neither: nobody else can have them.
local function split_held(lane, holder, strips, lost)
  lost = lost or {}
  if not lane.exists or lane.doomed == 1 then return {}, lost end
  local found, kept = read_all('ZMSCORE', lane.holds_key, add_holds({}, holder, strips)), {}
  local cut = nil -- the entries whose strips do not end where the receipt's do
  for i = 1, #strips do
    if not found[i] then
      cut = cut or {}
      cut[sub(strips[i], 1, ENTRY_END)] = true
    end
  end
  if not cut then return strips, lost end
  for _, strip in ipairs(strips) do
    if cut[sub(strip, 1, ENTRY_END)] then
      sort_out(lane, holder, strip, kept, lost)
    else
      kept[#kept + 1] = strip
    end
  end
  return kept, lost
end

-- Here and below, `strips` are as split_held() gave them.
local function take_held(lane, holder, strips)
  write_all('ZREM', lane.holds_key, add_holds({}, holder, strips))
  lane.held, lane.changed = lane.held - count_all(strips), true
  if lane.exclusive == 1 and lane.held == 0 then lane.exclusive, lane.gained = 0, true end
  for i = 1, lane.grouped > 0 and #strips or 0 do
    local _, group = extras_of(strips[i])
    if group ~= '' then end_hold_in_group(lane, group) end
  end
end

-- Gives acknowledged strips to the lane where their queue keeps them, in the same log.
local function keep_consumed(queue, strips, for_ms)
  local lane, extras = lane_of('k' .. sub(queue.id, 2)), format(':%d::::%d', now_ms + for_ms, now_ms)
  for _, ticket in ipairs(tickets_of(strips)) do
    local kept = HISTORY_RANK .. sub(ticket, 2, PLAIN_LENGTH) .. extras
    change_shares(log_of(lane), sub(ticket, 2, ENTRY_END), 1)
    count_in(lane, kept, 1)
    make_waiting(lane, kept, 0)
  end
end

-- Deletes held strips for good, adding them to the count named `outcome`.
local function remove_held(lane, holder, strips, outcome, note)
  if #strips == 0 then return end
  local held = lane.held
  take_held(lane, holder, strips)
  leave(lane, strips)
  erase(lane, strips)
  lane[outcome] = lane[outcome] + held - lane.held
  record_event(outcome, lane, strips, note)
  if outcome == 'acknowledged' then
    tally('handling', lane, tonumber(sub(holder, -16)), held - lane.held)
    if keeping[lane.id] then keep_consumed(lane, strips, keeping[lane.id]) end
  end
end

-- Puts held strips back in their place. A mark is "<deliveries counted>,<crashes>,<excused>", the
-- last being how many of those deliveries do not count towards the dead-letter queue.
-- `why` is one of:
--   unseen    the application never had it: not counted
--   failed    counted
--   crashed   its consumer vanished: counted only once, which flags it (ACK-13)
--   orphaned  it was taken from its consumer, which may have had it: flagged, and excused
--   excused   the broker refused to commit it: flagged, and excused (ACK-15)
local function return_held(lane, holder, strips, why, due_ms, note)
  if #strips == 0 then return end
  record_event(why, lane, strips, note)
  take_held(lane, holder, strips)
  local tickets = tickets_of(strips)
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
