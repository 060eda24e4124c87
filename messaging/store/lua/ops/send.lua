-- send: store messages and settle receipts. Each send is all or nothing.
--
-- A send, and each of its parts, has the fields of the class of that name in ops.py; a field that
-- has its default is absent. `sources` is as for note_sources.
--
-- Returns "stale", or {sequence before the first write, outcomes, {limit, newest} for each lane
-- that trim has to finish}. Each send that is tried uses up its sequences, stored or not.
-- An outcome is "ok", {duplicate checks that failed}, "repeat", "duplicate", "not_held", "sealed",
-- "no_branch", an error code, or
-- "full <lane>", after which no more sends are tried. A merged send is "ok", or else "split":
-- nothing was done, and the sends that it was made of need an outcome each.

local KEPT_DUPLICATE_IDS = 20000

local function is_all_there(removal)
  for _, receipt in ipairs(removal.receipts) do
    local lane = lane_of(receipt.lane)
    if removal.spills and removal.spills ~= lane.spills then return false end
    if receipt.holder == '' then
      for _, due_ms in ipairs((find_waiting(lane, receipt.strips))) do
        if not due_ms then return false end
      end
    else
      local kept, lost = split_held(lane, receipt.holder, receipt.strips)
      -- A dropped lane's messages are nobody else's, but they cannot be moved either.
      if #lost > 0 or (#kept == 0 and removal.outcome ~= 'acknowledged') then return false end
    end
  end
  return true
end

-- Returns the numbers of the checks that fail, as a list and as a set. Nothing if none does.
local function find_duplicates(checks)
  local found, failed, seen = nil, nil, {}
  for n, check in ipairs(checks) do
    local name = check.key .. ' ' .. check.id
    if seen[name] or call('ZSCORE', KEYS[first_key + check.key], check.id) then
      found, failed = found or {}, failed or {}
      found[#found + 1], failed[n] = n, true
    end
    seen[name] = true
  end
  return found, failed
end

local function is_sealed(writes)
  for i = 1, #writes do
    local ids, history = writes[i].lanes, writes[i].history
    if history and lane_of(history).sealed_until > now_ms then return true end
    for j = 1, #ids do
      if (lanes[ids[j]] or lane_of(ids[j])).sealed_until > now_ms then return true end
    end
  end
  return false
end

-- Returns the reason to refuse a send; or else nothing, and what find_duplicates() gives.
local function check(send)
  if send.refusal then return send.refusal end
  if send.branch then
    if call('HEXISTS', BRANCH_SENDS, send.branch.xid) == 0 then return 'no_branch' end
  elseif send.removal and not is_all_there(send.removal) then
    return 'not_held'
  end
  local found, failed
  if send.checks then found, failed = find_duplicates(send.checks) end
  if found and send.transacted and not send.branch then return 'duplicate' end
  if send.limits and not (found and #found == #send.checks) then
    for _, limit in ipairs(send.limits) do
      local is_full = is_over(lane_of(limit.lane), limit, limit.messages, limit.bytes)
      if is_full and not limit.drops_oldest then return 'full ' .. limit.lane end
    end
  end
  if is_sealed(send.writes) then return 'sealed' end
  return nil, found, failed
end

-- The first outcome of a send that has been tried before, or nothing.
local function earlier_outcome(names, numbers)
  load_senders(names)
  local latest = {}
  for i = 1, #names do
    local name, number = names[i], numbers[i]
    if number <= (latest[name] or senders[name].last) then return first_outcome(name, number) end
    latest[name] = number
  end
end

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
end

-- Only the newest message with a value waits (EXT-11).
local function replace_last_value(lane, ticket, value)
  local mark = call('HGET', lane.marks_key, '=' .. value) or ''
  local earlier, part_id = string.match(mark, '^(.*)@(.*)$')
  if part_id then
    remove_spooled(lane, earlier, part_id)
  elseif mark ~= '' then
    remove_waiting(lane, {mark}, 'removed')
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
  if #ids == 0 then return end
  local strips, due_ms = add_entries(run, lanes[ids[1]]), run.due_ms or 0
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
      ops.remove(lane.id, receipt.strips, removal.outcome, removal.bin ~= '' and removal.bin)
    else
      remove_held(lane, holder, split_held(lane, holder, receipt.strips), removal.outcome)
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
    if not (failed_checks and failed_checks[run.check]) then store(run) end
  end
  if send.removal then remove(send.removal) end
  for i = 1, #checks do
    local key = KEYS[first_key + checks[i].key]
    write('ZADD', key, 'NX', sequence + i, checks[i].id)
    write('ZREMRANGEBYRANK', key, 0, -KEPT_DUPLICATE_IDS - 1)
  end
  for i = 1, #limits do
    local limit = limits[i]
    if limit.drops_oldest and not is_being_guarded(limit, sources) then
      local newest = sequence + limit.newest
      if drop_oldest(lane_of(limit.lane), limit, newest) then untrimmed[#untrimmed + 1] = {limit, newest} end
    end
  end
  if send.branch then end_branch(send.branch.xid, send.branch.record) end
end

local function try(send, sources, untrimmed)
  local names, numbers = send.senders or NONE, send.numbers
  local earlier = earlier_outcome(names, numbers)
  if earlier then
    -- A repeat may rest on another node's write that no replica has yet; WAIT covers only writes.
    if earlier == 'repeat' then wrote = true end
    return send.merged and 'split' or earlier
  end
  local refusal, found, failed = check(send)
  if refusal and send.merged then return 'split' end
  if refusal and sub(refusal, 1, 5) == 'full ' then return refusal, true end
  for i = 1, #names do record_outcome(names[i], numbers[i], refusal) end
  if refusal or send.is_trial then return refusal or 'ok' end
  apply(send, failed, sources, untrimmed)
  return found or 'ok'
end

function ops.send(uses_routes, sends, sources)
  if catalog_is_stale or (uses_routes and routes_are_stale) then return 'stale' end
  local before, outcomes, untrimmed = sequence, {}, {}
  for n = 1, #sends do
    local outcome, must_wait = try(sends[n], sources, untrimmed)
    outcomes[n] = outcome
    if must_wait then break end
    sequence = sequence + (sends[n].sequences or 0)
  end
  ops.note_sources(sources)
  return {before, outcomes, untrimmed}
end
