-- A crossing is some sends that reach several shards. Each shard but one stages its share. The last
-- makes its own, and in the same step records the decision. Then the others finish.
--
-- A crossing's id starts with its node's. Each of these operations has the shard's two hashes of
-- crossings as its first keys, and any keys of duplicate ids after them.

local function crossing_keys()
  first_key = first_key + 2
  return KEYS[first_key - 1], KEYS[first_key]
end

local function is_made(outcome)
  return outcome == 'ok' or type(outcome) == 'table'
end

local function is_there(lane)
  return lane.exists and lane.doomed == 0
end

-- With a `sign` of 1, keeps for a send all that its checks found: room, its duplicate ids, and its
-- receipts. With -1, gives them up.
local function reserve(id, send, sign)
  for _, run in ipairs(send.writes) do
    if run.history and sign > 0 then lane_of(run.history).changed = true end
    for _, lane_id in ipairs(run.lanes) do
      local lane = lane_of(lane_id)
      if sign > 0 or is_there(lane) then
        lane.staged, lane.changed = lane.staged + sign * run.messages, true
        lane.staged_bytes = lane.staged_bytes + sign * run.bytes
      end
    end
  end
  for n, its in ipairs(send.checks or NONE) do
    if its.key > 0 and not send.found[n] then
      local key = KEYS[first_key + its.key]
      if sign > 0 then write('ZADD', key, RESERVED, its.id) else write('ZREM', key, its.id) end
    end
  end
  for _, receipt in ipairs(send.removal and not send.removal.is_prepared and send.removal.receipts or NONE) do
    local lane, from = lane_of(receipt.lane), receipt.holder
    local to = 'xa-' .. id .. string.match(from, ' .*')
    if sign < 0 then from, to = to, from end
    pass_holds(lane, split_held(lane, from, receipt.strips), from, to)
  end
end

-- A lane that has been deleted since would have taken the message with it.
local function leave_out_deleted(send)
  for _, run in ipairs(send.writes) do
    local kept = {}
    for _, lane_id in ipairs(run.lanes) do
      if is_there(lane_of(lane_id)) then kept[#kept + 1] = lane_id end
    end
    run.lanes = kept
    if run.history and not is_there(lane_of(run.history)) then run.history = nil end
  end
end

-- Whoever was to have these receipts may have been cleared away while they were reserved.
local function return_unwanted(receipts, new_holder, is_abandoned)
  for _, receipt in ipairs(receipts) do
    local lane, holder, is_gone = lane_of(receipt.lane), new_holder or receipt.holder, is_abandoned
    if sub(holder, 1, 6) == 'lease-' then
      local name = lane.id .. '|' .. holder .. '|' .. receipt.strips[1]
      is_gone = (tonumber(call('ZSCORE', LEASES, name)) or 0) <= now_ms
    end
    if is_gone and sub(holder, 1, 3) ~= 'xa-' then
      return_held(lane, holder, split_held(lane, holder, receipt.strips), 'orphaned', 0)
    end
  end
end

-- stage: check a share as `send` would, and keep it, with its `blobs`, for `finish`. `record` is a
-- Staged of ops.py. Returns "stale", or the outcomes as far as this shard can tell them.
function ops.stage(id, record, blobs, uses_routes, sends, sources, planned_at)
  local crossings, shares = crossing_keys()
  if is_stale(planned_at, uses_routes) then return 'stale' end
  local outcomes = {}
  for n, send in ipairs(sends) do
    local refusal, found, failed = check(send)
    outcomes[n] = refusal or found or 'ok'
    if must_wait(refusal) then break end
    if not (refusal or send.is_trial) then
      send.found = failed or {}
      reserve(id, send, 1)
    end
  end
  for n = 1, blobs do use_blob(n) end
  write('HSET', crossings, id, record)
  write('HSET', shares, id, cmsgpack.pack({sends, sources, first_blob, blobs}))
  return outcomes
end

-- decide: `send`, and record its outcomes for the `others`, which are the numbers of the shards
-- that have staged. With no record, nothing is made.
function ops.decide(id, others, ...)
  local crossings = crossing_keys()
  local result = ops.send(...)
  for _, outcome in ipairs(result ~= 'stale' and result[2] or NONE) do
    if is_made(outcome) then
      write('HSET', crossings, id .. '!', cjson.encode({others, result[2]}))
      break
    end
  end
  return result
end

-- finish: make those of a staged share's sends that the outcomes say, and drop the others.
-- Returns what `send` does, or false if it has been finished already.
function ops.finish(id, outcomes, is_abandoned)
  local crossings, shares = crossing_keys()
  local packed = call('HGET', shares, id)
  if not packed then return false end
  local sends, sources, its_first_blob, blobs = unpack(cmsgpack.unpack(packed))
  local before, untrimmed = sequence, {}
  first_blob = its_first_blob
  for n, send in ipairs(sends) do
    if send.found then
      local outcome, removal = outcomes[n], send.removal
      reserve(id, send, -1)
      if is_made(outcome) then
        local failed = {}
        for _, number in ipairs(outcome == 'ok' and NONE or outcome) do failed[number] = true end
        leave_out_deleted(send)
        apply(send, failed, sources, untrimmed)
      end
      if removal and not is_made(outcome) then
        return_unwanted(removal.receipts, nil, is_abandoned)
      elseif removal and removal.to_holder ~= '' then
        return_unwanted(removal.receipts, removal.to_holder, is_abandoned)
      end
    end
    sequence = sequence + (send.sequences or 0)
  end
  ops.note_sources(sources)
  for n = 1, blobs do change_blob(first_blob + n, -1) end
  write('HDEL', crossings, id)
  write('HDEL', shares, id)
  return {before, outcomes, untrimmed}
end

-- verdict: fence a crossing's node, so that it can decide no more. Returns its decision, or false.
function ops.verdict(id)
  local crossings = crossing_keys()
  ops.fence(string.match(id, '^[^.]*'), true, false)
  return call('HGET', crossings, id .. '!')
end

-- forget_decision: all the shards of this crossing have finished.
function ops.forget_decision(id)
  write('HDEL', (crossing_keys()), id .. '!')
end

-- abandoned: the staged shares and decisions of fenced nodes, each {field, value}. Changes nothing.
function ops.abandoned()
  local flat, found = call('HGETALL', (crossing_keys())), {}
  for i = 1, #flat, 2 do
    if call('HEXISTS', STATE, 'link:' .. string.match(flat[i], '^[^.]*')) == 0 then
      found[#found + 1] = {flat[i], flat[i + 1]}
    end
  end
  return found
end
