-- Making a send that has passed its checks.

local KEPT_DUPLICATE_IDS = 20000

local function remove_spooled(lane, ticket, part_id)
  local record = call('HGET', PARTS, part_id)
  -- Marks still name a part whose index could not be read, though nothing waits in it.
  if not record or (cjson.decode(record).waiting.count or 0) == 0 then return end
  local state = sub(part_id, 1, 1) == 'd' and 'delayed' or 'ready'
  lane[state], lane.removed = lane[state] - 1, lane.removed + 1
  lane.spooled, lane.spooled_bytes = lane.spooled - 1, lane.spooled_bytes - size_of(ticket)
  leave(lane, {ticket})
  forget_marks(lane, {ticket})
  strike_from_part(lane, part_id, {ticket})
  record_event('replaced', lane, {ticket})
end

-- Only the newest message with a value waits (EXT-11).
local function replace_last_value(lane, ticket, value)
  local mark = call('HGET', lane.marks_key, '=' .. value) or ''
  local earlier, part_id = string.match(mark, '^(.*)@(.*)$')
  if part_id then
    remove_spooled(lane, earlier, part_id)
  elseif mark ~= '' then
    remove_waiting(lane, {mark}, 'removed', 'replaced')
  end
  write('HSET', lane.marks_key, '=' .. value, ticket)
end

-- Adds a write's entries to the log of `first`, one of its lanes. Returns their strips.
local function add_entries(run, first)
  local strips, count, last_sequence = {}, 0, sequence + (run.skipped or 0)
  for n = 1, #run.entries do
    local entry, id = run.entries[n], format('%d', last_sequence + 1)
    local messages, argument, blob, whole_blob, templates = unpack(entry)
    local shares = messages * #run.lanes
    if argument > 0 then write('XADD', first.log_key, id, 'm', ARGV[first_arg + argument]) end
    blob, whole_blob = blob > 0 and use_blob(blob) or 0, whole_blob > 0 and use_blob(whole_blob) or 0
    if run.body_of then whole_blob = borrow_whole(lane_of(run.body_of[1]), run.body_of[2]) end
    if blob + whole_blob > 0 then
      locate_entry(log_of(first), id, shares, blob, whole_blob, run.patch or '')
    elseif shares > 1 then
      change_shares(log_of(first), id, shares - 1)
    end
    for i = 1, #templates do
      strips[count + i] = sub(templates[i], 1, 1) .. id .. sub(templates[i], 2)
    end
    count, last_sequence = count + #templates, last_sequence + messages + 1
  end
  return strips
end

local function store(run)
  local ids, history = run.lanes, lanes[run.history]
  if history then history.sent, history.changed = history.sent + run.messages, true end
  local strips, due_ms = #ids > 0 and add_entries(run, lanes[ids[1]]) or NONE, run.due_ms or 0
  if run.arrival then add_event('sent', ids, strips, run.arrival) end
  for n = 1, #ids do
    local lane = lanes[ids[n]]
    lane.bytes = lane.bytes + run.bytes
    if lane == history then
      for i = 1, #strips do
        local strip = strips[i]
        make_waiting(lane, HISTORY_RANK .. sub(strip, 2, has_extras(strip) and PLAIN_LENGTH or -1), 0)
      end
    else
      lane.sent = lane.sent + run.messages
      for i = 1, #strips do
        if has_extras(strips[i]) then
          local _, group, _, value = extras_of(strips[i])
          if value ~= '' then replace_last_value(lane, strips[i], value) end
          if group ~= '' then lane.grouped = lane.grouped + 1 end
          count_in_group(lane, strips[i], 1)
        end
        make_waiting(lane, strips[i], due_ms)
      end
    end
  end
end

local function remove(removal)
  for _, receipt in ipairs(removal.receipts) do
    local lane, holder = lane_of(receipt.lane), receipt.holder
    if holder == '' then
      ops.remove(lane.id, receipt.strips, removal.outcome, removal.bin ~= '' and removal.bin, removal.note)
    elseif removal.to_holder ~= '' then
      pass_holds(lane, split_held(lane, holder, receipt.strips), holder, removal.to_holder)
    else
      remove_held(lane, holder, split_held(lane, holder, receipt.strips), removal.outcome, removal.note)
    end
  end
end

-- Whether a topic that has not chosen to drop messages feeds the lane in this very operation.
local function is_being_guarded(limit, sources)
  for i = 1, limit.source ~= '' and #sources or 0 do
    if sources[i].lane == limit.lane and not sources[i].drops_oldest then return true end
  end
  return false
end

local function apply(send, failed_checks, sources, untrimmed)
  local checks, limits = send.checks or NONE, send.limits or NONE
  for i = 1, #send.writes do
    local run = send.writes[i]
    if not (failed_checks and failed_checks[run.check]) then
      store(run)
    elseif run.arrival then
      add_event('duplicate', NONE, NONE, run.arrival)
    end
  end
  if send.removal then remove(send.removal) end
  for i = 1, #checks do
    if checks[i].key > 0 then
      local key = KEYS[first_key + checks[i].key]
      write('ZADD', key, 'NX', sequence + i, checks[i].id)
      write('ZREMRANGEBYRANK', key, 0, -KEPT_DUPLICATE_IDS - 1)
    end
  end
  for i = 1, #limits do
    local limit = limits[i]
    if limit.drops_oldest and not is_being_guarded(limit, sources) then
      local newest = sequence + limit.newest
      if drop_oldest(lane_of(limit.lane), limit, newest) then untrimmed[#untrimmed + 1] = {limit, newest} end
    end
  end
  if send.branch then change_branch(send.branch) end
end
