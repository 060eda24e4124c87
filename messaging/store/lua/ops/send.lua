-- send: store messages and settle receipts. Each send is all or nothing.
--
-- A send is {puts, sender or false, number, terms or false}.
-- A put is {argument, rank, ticket suffix, lanes, due time, history lane if sent to a topic, body}:
--   one stored copy, or none if it has no lanes. The argument after a large message is its head.
--   With `body`, the put's argument is only a head, and the body is shared: `body` is the argument
--   with the whole message, or the entry of the topics' log that has it already, as text.
-- `sources` is as for note_sources.
-- Terms, each optional:
--   refusal     the node has refused the send with this code; only record that
--   receipts    held tickets to settle; with an empty holder, waiting ones
--   outcome     the count that receipts add to
--   bin         where waiting ones go, if they are to be restorable
--   limits      {lane, messages added, bytes added, max depth, max bytes, drop oldest}
--   duplicates  {key, id, first put, last put}
--   one_id      those are one id, which stands for the whole send
--   trial       check everything, and store nothing
--   transacted  a duplicate fails the whole send
--   branch      {xid, record or ""}: the prepared branch that this commits, which cannot fail
--
-- Returns "stale", or {sequence before the first put, outcomes}. Each put uses one sequence,
-- stored or not. An outcome is "ok", {duplicates found}, "repeat", "duplicate", "not_held", "sealed",
-- "no_branch", an error code, or "full <lane>", after which no more sends are tried.

local function is_over(lane, limit, messages, bytes)
  return (limit[4] > 0 and lane.ready + lane.held + lane.delayed + messages > limit[4])
    or (limit[5] > 0 and lane.bytes + bytes > limit[5])
end

-- Returns the reason to refuse, or nothing, the duplicates found and the set of puts to skip.
local function check_terms(terms)
  if terms.refusal then return terms.refusal end
  if terms.branch then
    if call('HEXISTS', BRANCH_SENDS, terms.branch[1]) == 0 then return 'no_branch' end
  else
    for _, receipt in ipairs(terms.receipts or {}) do
      local lane = lane_of(receipt[1])
      if receipt[2] == '' then
        for _, due_ms in ipairs(find_waiting(lane, receipt[3])) do
          if not due_ms then return 'not_held' end
        end
      else
        local kept, lost = split_held(lane, receipt[2], receipt[3])
        -- A dropped lane's messages are nobody else's, but they cannot be moved either.
        if #lost > 0 or (#kept == 0 and terms.outcome ~= 'acknowledged') then return 'not_held' end
      end
    end
  end
  local found, skipped, seen = nil, nil, {}
  for n, duplicate in ipairs(terms.duplicates or {}) do
    local name = duplicate[1] .. duplicate[2]
    if seen[name] or call('ZSCORE', KEYS[first_key + duplicate[1]], duplicate[2]) then
      if terms.transacted and not terms.branch then return 'duplicate' end
      found, skipped = found or {}, skipped or {}
      found[#found + 1] = n
      for i = duplicate[3], duplicate[4] do skipped[i] = true end
    end
    seen[name] = not terms.one_id
  end
  if not found or #found < #terms.duplicates then
    for _, limit in ipairs(terms.limits or {}) do
      if not limit[6] and is_over(lane_of(limit[1]), limit, limit[2], limit[3]) then
        return 'full ' .. limit[1]
      end
    end
  end
  return nil, found, skipped
end

local function is_sealed(puts)
  for i = 1, #puts do
    local ids, history = puts[i][4], puts[i][6]
    if history and lane_of(history).sealed_until > now_ms then return true end
    for j = 1, #ids do
      if (lanes[ids[j]] or lane_of(ids[j])).sealed_until > now_ms then return true end
    end
  end
  return false
end

local function replace_last_value(lane, ticket)
  local _, _, _, value = extras_of(ticket)
  if value == '' then return end
  local earlier = call('HGET', lane.marks_key, '=' .. value)
  if earlier then remove_waiting(lane, {earlier}, 'removed') end -- EXT-11
  write('HSET', lane.marks_key, '=' .. value, ticket)
end

-- Returns the entry with a shared body, and stores it under `id` if this is its first use.
-- `entries` maps the arguments that the operation has stored in the topics' log to their entries.
local function share_body(body, id, entries)
  local entry = type(body) == 'string' and body or entries[body]
  if entry then
    change_shares(TOPICS, entry, 1)
    return entry
  end
  call('XADD', TOPICS.large_key, id, 'm', ARGV[first_arg + body])
  entries[body] = id
  return id
end

local function store(put, number, entries)
  local ids, payload, history = put[4], ARGV[first_arg + put[1]], lanes[put[6]]
  if history then history.sent, history.changed = history.sent + 1, true end
  if #ids == 0 then return end
  local id, size, first = format('%d', number), #payload, lanes[ids[1]]
  local ticket = put[2] .. id .. ALONE .. put[3]
  if put[7] then
    size = size_of(ticket)
    ticket = ticket .. (#ticket == PLAIN_LENGTH and ':0::::' or ':') .. share_body(put[7], id, entries)
  elseif size > LARGE_BYTES then
    call('XADD', first.large_key, id, 'm', payload)
    if first.kind ~= 'q' then entries[put[1]] = id end
    payload = ARGV[first_arg + put[1] + 1]
  end
  call('XADD', first.log_key, id, 'm', payload)
  if #ids > 1 then change_shares(first, id, #ids - 1) end
  for i = 1, #ids do
    local lane, own, due_ms = lanes[ids[i]], ticket, put[5]
    if lane == history then
      own, due_ms = HISTORY_RANK .. sub(ticket, 2, PLAIN_LENGTH), 0
    else
      lane.sent = lane.sent + 1
    end
    if #own > PLAIN_LENGTH then replace_last_value(lane, own) end
    enter(lane, own, size)
    make_waiting(lane, own, due_ms)
  end
end

local KEPT_DUPLICATE_IDS = 20000

local function apply_terms(terms, number)
  for _, receipt in ipairs(terms.receipts or {}) do
    local lane = lane_of(receipt[1])
    if receipt[2] == '' then
      ops.remove(lane.id, receipt[3], terms.outcome, terms.bin)
    else
      remove_held(lane, (split_held(lane, receipt[2], receipt[3])), terms.outcome)
    end
  end
  for i, duplicate in ipairs(terms.duplicates or {}) do
    local key = KEYS[first_key + duplicate[1]]
    write('ZADD', key, 'NX', number + i, duplicate[2])
    write('ZREMRANGEBYRANK', key, 0, -KEPT_DUPLICATE_IDS - 1)
  end
  for _, limit in ipairs(terms.limits or {}) do
    local lane = lane_of(limit[1])
    for _ = 1, limit[6] and limit[2] + STEP or 0 do
      -- The newest stays, even where held messages alone are over the limit.
      local oldest = lane.ready > 1 and is_over(lane, limit, 0, 0) and oldest_ready(lane)
      if not oldest then break end
      remove_waiting(lane, {oldest}, 'removed')
    end
  end
  if terms.branch then end_branch(terms.branch[1], terms.branch[2]) end
end

function ops.send(uses_routes, sends, sources)
  if catalog_is_stale or (uses_routes and routes_are_stale) then return 'stale' end
  local before, outcomes, entries = sequence, {}, {}
  for n = 1, #sends do
    local send = sends[n]
    local puts, sender, terms = send[1], send[2], send[4]
    local outcome, found, skipped = sender and first_outcome(sender, send[3]), nil, nil
    if not outcome then
      if terms then outcome, found, skipped = check_terms(terms) end
      if outcome and sub(outcome, 1, 5) == 'full ' then
        outcomes[n] = outcome
        break
      end
      if not outcome and is_sealed(puts) then outcome = 'sealed' end
      if sender then record_outcome(sender, send[3], outcome) end
      if not outcome and terms and terms.trial then outcome = 'ok' end
      if not outcome then
        outcome = found or 'ok'
        for i = 1, #puts do
          if not (skipped and skipped[i]) then store(puts[i], sequence + i, entries) end
        end
        if terms then apply_terms(terms, sequence) end
      end
    end
    -- A repeat may rest on another node's write that no replica has yet; WAIT covers only writes.
    if outcome == 'repeat' then wrote = true end
    sequence, outcomes[n] = sequence + #puts, outcome
  end
  ops.note_sources(sources)
  return {before, outcomes}
end
