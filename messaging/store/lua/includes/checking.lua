-- Whether a send can be made. A send, and each of its parts, has the fields of the class of that
-- name in ops.py; a field that has its default is absent.

local RESERVED = 'inf' -- the score of a duplicate id whose send is staged

-- `planned_at` is the home shard's generation that the sends were planned under.
local function is_stale(planned_at, uses_routes)
  return (uses_routes and routes_changed or catalog_changed) > planned_at
end

-- Whether an outcome means "not now", so that no later send may be tried either.
local function must_wait(outcome)
  return outcome == 'busy' or (outcome and sub(outcome, 1, 5) == 'full ')
end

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

-- Returns the numbers of the checks that fail, as a list and as a set; nothing if none does. Or
-- "busy", if one depends on a send that is not decided yet.
local function find_duplicates(checks)
  local found, failed, seen = nil, nil, {}
  for n, check in ipairs(checks) do
    local name = check.key .. ' ' .. check.id
    local score = check.key > 0 and call('ZSCORE', KEYS[first_key + check.key], check.id)
    if score == RESERVED then return 'busy' end
    if score or check.has_failed or seen[name] then
      found, failed = found or {}, failed or {}
      found[#found + 1], failed[n] = n, true
    end
    seen[name] = check.key > 0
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
  local removal, conflict = send.removal, send.branch and check_branch(send.branch)
  if conflict then return conflict end
  if removal and not removal.is_prepared and not is_all_there(removal) then return 'not_held' end
  local found, failed
  if send.checks then found, failed = find_duplicates(send.checks) end
  if found == 'busy' then return found end
  if found and send.transacted then return 'duplicate' end
  if send.limits and not (found and #found == #send.checks) then
    for _, limit in ipairs(send.limits) do
      local lane = lane_of(limit.lane)
      local is_full = is_over(lane, limit, limit.messages + lane.staged, limit.bytes + lane.staged_bytes)
      if is_full and not limit.drops_oldest then return 'full ' .. limit.lane end
    end
  end
  if is_sealed(send.writes) then return 'sealed' end
  return nil, found, failed
end
