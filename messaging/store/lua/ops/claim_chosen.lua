-- claim_chosen: give consumers the tickets that they chose from a scan, if those are still ready
-- and their groups are nobody else's (EXT-2).
--
-- Each taker is a Choice of ops.py. `exclusive` is as for claim.
-- Returns "stale" if the scan is out of date, "reserved", or a hold for each taker.

function ops.claim_chosen(id, epoch, takers, exclusive)
  local lane = lane_of(id)
  if catalog_is_stale or epoch ~= lane.epoch then return 'stale' end
  if is_reserved(lane, takers, exclusive) then return 'reserved' end
  local hands = {}
  for n, taker in ipairs(takers) do
    local consumer, tickets, hand = taker.consumer, taker.tickets, {}
    for i, due_ms in ipairs(find_waiting(lane, tickets)) do
      local ticket, allowed = tickets[i], due_ms == 0
      local _, group, closes = extras_of(ticket)
      if allowed and group ~= '' then
        local owner = call('HGET', lane.groups_key, group)
        allowed = may_take(owner, consumer, ticket)
        if allowed and (not owner or closes ~= '') then
          write('HSET', lane.groups_key, group, consumer .. '!' .. (closes ~= '' and ticket or ''))
        end
        if allowed then hold_in_group(lane, group) end
      end
      if allowed then hand[#hand + 1] = ticket end
    end
    write_all('ZREM', lane.ready_key, hand)
    hands[n] = hand
  end
  return hold(lane, takers, hands, exclusive)
end
