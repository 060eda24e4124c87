-- claim_chosen: give consumers the tickets that they chose from a scan, if those are still ready
-- in Redis and their groups are nobody else's (EXT-2).
--
-- `seen` is a Seen of ops.py, and each taker a Choice. `exclusive` is as for claim.
-- Returns "stale" if the scan is out of date, "reserved", or a hold for each taker.

-- A group that was freed since the scan may have earlier messages than the chosen one.
local function was_freed(lane, seen, ticket)
  local _, group = extras_of(ticket)
  return group ~= '' and (lane.frees - seen.frees > STEP
    or (tonumber(call('ZSCORE', lane.freed_key, group)) or 0) > seen.frees)
end

local function take_group(lane, consumer, ticket)
  local _, group, closes = extras_of(ticket)
  if group == '' then return true end
  local owner = call('HGET', lane.groups_key, group)
  if not may_take(owner, consumer, ticket) then return false end
  if not owner or closes ~= '' then
    write('HSET', lane.groups_key, group, consumer .. '!' .. (closes ~= '' and ticket or ''))
  end
  hold_in_group(lane, group)
  return true
end

function ops.claim_chosen(id, seen, takers, exclusive)
  local lane = lane_of(id)
  if catalog_changed > known_home or seen.epoch ~= lane.epoch then return 'stale' end
  if is_reserved(lane, takers, exclusive) then return 'reserved' end
  local chosen = {}
  for _, taker in ipairs(takers) do
    for _, ticket in ipairs(taker.tickets) do chosen[#chosen + 1] = ticket end
  end
  local dues, within = find_waiting(lane, chosen)
  for i, ticket in ipairs(chosen) do
    if not dues[i] and lane.spills ~= seen.spills then return 'stale' end
    if lane.frees > seen.frees and was_freed(lane, seen, ticket) then return 'stale' end
  end
  local hands, taken, at = {}, {}, 0
  for n, taker in ipairs(takers) do
    hands[n] = {}
    for _, ticket in ipairs(taker.tickets) do
      at = at + 1
      if dues[at] == 0 and take_group(lane, taker.consumer, ticket) then
        table.insert(hands[n], ticket)
        taken[#taken + 1] = ticket
      end
    end
  end
  take_ready(lane, taken, within)
  return hold(lane, takers, hands, exclusive)
end
