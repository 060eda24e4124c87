-- claim: deal the first ready tickets, in turn, to consumers that take anything.
--
-- Each taker is a Taker of ops.py. `waiting` counts the consumers with room, listed or
-- not, so that those listed take no more than their share.
-- `exclusive` says that the one taker is the only consumer that may take.
-- Returns "stale", "grouped" (use scan and claim_chosen), "reserved" (see is_reserved), or
-- {ready left, a hold for each taker}.

function ops.claim(id, takers, waiting, exclusive)
  if catalog_is_stale then return 'stale' end
  local lane = lane_of(id)
  if lane.grouped > 0 then return 'grouped' end
  if is_reserved(lane, takers, exclusive) then return 'reserved' end
  local share = waiting > #takers and math.ceil(lane.ready / waiting) or STEP
  local wanted, hands = 0, {}
  for i = 1, #takers do
    local taker = takers[i]
    taker.messages, hands[i] = math.min(taker.messages, share), {}
    wanted = wanted + taker.messages
  end
  wanted = lane.doomed == 0 and math.min(wanted, lane.ready, STEP) or 0

  local tickets, from_index = lane.fresh, false
  if wanted > 0 and (lane.unsorted or #tickets < lane.ready) then
    index_fresh(lane)
    tickets, from_index = call('ZRANGE', lane.ready_key, 0, wanted - 1), true
  end
  local dealt, dealt_before = 0, -1
  while dealt < wanted and dealt > dealt_before do
    dealt_before = dealt
    for i = 1, #takers do
      local taker, hand = takers[i], hands[i]
      if dealt < wanted and #hand < taker.messages and taker.bytes > 0 then
        dealt = dealt + 1
        hand[#hand + 1] = tickets[dealt]
        taker.bytes = taker.bytes - size_of(tickets[dealt])
      end
    end
  end
  if dealt > 0 and from_index then
    write('ZREMRANGEBYRANK', lane.ready_key, 0, dealt - 1)
  elseif dealt > 0 then
    lane.fresh = {}
    for i = dealt + 1, #tickets do lane.fresh[i - dealt] = tickets[i] end
  end
  local holds = hold(lane, takers, hands, exclusive)
  return {lane.ready, holds}
end
