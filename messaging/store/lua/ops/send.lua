-- send: store messages and settle receipts. Each send is all or nothing.
--
-- A send, and each of its parts, has the fields of the class of that name in ops.py; a field that
-- has its default is absent. `sources` is as for note_sources.
--
-- Returns "stale", or {sequence before the first write, outcomes}. The writes of each send that
-- is tried use up their sequences, stored or not. An outcome is "ok", {duplicate checks that
-- failed}, "repeat", "duplicate", "not_held", "sealed", "no_branch", an error code, or
-- "full <lane>", after which no more sends are tried. A merged send is "ok", or else "split":
-- nothing was done, and the sends that it was made of need an outcome each.

local KEPT_DUPLICATE_IDS = 20000

local INDEXES = {}
for index = 1, 99 do INDEXES[index] = format('%02d', index) end

local function is_over(lane, limit, messages, bytes)
  local depth = lane.ready + lane.held + lane.delayed
  return (limit.max_depth > 0 and depth + messages > limit.max_depth)
    or (limit.max_bytes > 0 and lane.bytes + bytes > limit.max_bytes)
end

local function is_all_there(removal)
  for _, receipt in ipairs(removal.receipts) do
    local lane = lane_of(receipt.lane)
    if receipt.holder == '' then
      for _, due_ms in ipairs(find_waiting(lane, receipt.tickets)) do
        if not due_ms then return false end
      end
    else
      local kept, lost = split_held(lane, receipt.holder, receipt.tickets)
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

local function replace_last_value(lane, ticket)
  local _, _, _, value = extras_of(ticket)
  if value == '' then return end
  local earlier = call('HGET', lane.marks_key, '=' .. value)
  if earlier then remove_waiting(lane, {earlier}, 'removed') end -- Only the newest waits (EXT-11).
  write('HSET', lane.marks_key, '=' .. value, ticket)
end

-- Returns the entry with a write's shared body, and stores it under `id` if this is its first use.
-- `bodies` maps the arguments that the operation has stored in the topics' log to their entries.
local function share_body(run, id, bodies)
  local entry = run.body_entry or bodies[run.body]
  if entry then
    change_shares(TOPICS, entry, 1)
    return entry
  end
  call('XADD', TOPICS.large_key, id, 'm', ARGV[first_arg + run.body])
  bodies[run.body] = id
  return id
end

-- Adds a write's entries to the log of `first`, one of its lanes. Returns the tickets, which
-- it makes in the place of their ranks.
local function add_entries(run, first, last_sequence, bodies)
  local tickets, suffixes, counts, at = run.ranks, run.suffixes, run.counts, 0
  for n = 1, #counts do
    local id, count = format('%d', last_sequence + 1), counts[n]
    write('XADD', first.log_key, id, count > 1 and 'b' or 'm', ARGV[first_arg + run.argument + n])
    if count * #run.lanes > 1 then change_shares(first, id, count * #run.lanes - 1) end
    for i = 1, count do
      local index = count > 1 and INDEXES[i] or ALONE
      tickets[at + i] = tickets[at + i] .. id .. index .. suffixes[at + i]
    end
    at, last_sequence = at + count, last_sequence + count + 1
    if run.shares_body then
      local extras = #tickets[at] == PLAIN_LENGTH and ':0::::' or ':'
      tickets[at] = tickets[at] .. extras .. share_body(run, id, bodies)
    elseif run.body then
      call('XADD', first.large_key, id, 'm', ARGV[first_arg + run.body])
      if first.kind ~= 'q' then bodies[run.body] = id end
    end
  end
  return tickets
end

local function store(run, last_sequence, bodies)
  local ids, history = run.lanes, lanes[run.history]
  if history then history.sent, history.changed = history.sent + #run.ranks, true end
  if #ids == 0 then return end
  local tickets, due_ms = add_entries(run, lanes[ids[1]], last_sequence, bodies), run.due_ms or 0
  for n = 1, #ids do
    local lane = lanes[ids[n]]
    lane.bytes = lane.bytes + run.bytes
    if lane == history then
      for i = 1, #tickets do
        make_waiting(lane, HISTORY_RANK .. sub(tickets[i], 2, PLAIN_LENGTH), 0)
      end
    else
      lane.sent = lane.sent + #tickets
      for i = 1, #tickets do
        local ticket = tickets[i]
        if #ticket > PLAIN_LENGTH then
          replace_last_value(lane, ticket)
          enter(lane, ticket, 0)
        end
        make_waiting(lane, ticket, due_ms)
      end
    end
  end
end

local function remove(removal)
  for _, receipt in ipairs(removal.receipts) do
    local lane = lane_of(receipt.lane)
    if receipt.holder == '' then
      ops.remove(lane.id, receipt.tickets, removal.outcome, removal.bin ~= '' and removal.bin)
    else
      remove_held(lane, (split_held(lane, receipt.holder, receipt.tickets)), removal.outcome)
    end
  end
end

-- The last sequence that may belong to another topic, which has not chosen to drop messages.
local function protected_until(lane, limit, sources)
  for i = 1, #sources do
    local source = sources[i]
    if source.lane == lane.id and not source.drops_oldest then return 2 ^ 53 end
  end
  local notes, last = call('HGETALL', lane.sources_key), nil
  for i = 1, #notes, 2 do
    local its_last = notes[i] ~= limit.source and tonumber(string.match(notes[i + 1], '^(%d+) '))
    if its_last then last = math.max(last or 0, its_last) end
  end
  return last
end

local function drop_oldest(limit, sources)
  local lane = lane_of(limit.lane)
  if not is_over(lane, limit, 0, 0) then return end
  local after = limit.source ~= '' and protected_until(lane, limit, sources) or nil
  -- Protected messages do not count. Their bytes are not known apart, so the mean stands in.
  local spared = after and count_ready_until(lane, after) or 0
  local spared_bytes = spared * lane.bytes / (lane.ready + lane.held + lane.delayed)
  for _ = 1, limit.messages + STEP do
    -- The newest stays, even where held messages alone are over the limit.
    local oldest = lane.ready - spared > 1 and is_over(lane, limit, -spared, -spared_bytes)
      and oldest_ready(lane, after)
    if not oldest then return end
    remove_waiting(lane, {oldest}, 'removed')
  end
end

local function apply(send, failed_checks, bodies, sources)
  local last_sequence, checks, limits = sequence, send.checks or NONE, send.limits or NONE
  for i = 1, #send.writes do
    local run = send.writes[i]
    if not (failed_checks and failed_checks[run.check]) then store(run, last_sequence, bodies) end
    last_sequence = last_sequence + #run.ranks + #run.counts
  end
  if send.removal then remove(send.removal) end
  for i = 1, #checks do
    local key = KEYS[first_key + checks[i].key]
    write('ZADD', key, 'NX', sequence + i, checks[i].id)
    write('ZREMRANGEBYRANK', key, 0, -KEPT_DUPLICATE_IDS - 1)
  end
  for i = 1, #limits do
    if limits[i].drops_oldest then drop_oldest(limits[i], sources) end
  end
  if send.branch then end_branch(send.branch.xid, send.branch.record) end
end

local function try(send, bodies, sources)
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
  apply(send, failed, bodies, sources)
  return found or 'ok'
end

function ops.send(uses_routes, sends, sources)
  if catalog_is_stale or (uses_routes and routes_are_stale) then return 'stale' end
  local before, outcomes, bodies = sequence, {}, {}
  for n = 1, #sends do
    local writes, outcome, must_wait = sends[n].writes, try(sends[n], bodies, sources)
    outcomes[n] = outcome
    if must_wait then break end
    for i = 1, #writes do sequence = sequence + #writes[i].ranks + #writes[i].counts end
  end
  ops.note_sources(sources)
  return {before, outcomes}
end
