-- claim: deal the first ready tickets, in turn, to consumers that take anything.
--
-- Each taker is a Taker of ops.py. `waiting` counts the consumers with room, listed or
-- not, so that those listed take no more than their share.
-- `exclusive` says that the one taker is the only consumer that may take.
-- Nothing overtakes a message in the spool.
-- Returns "stale", "grouped" (use scan and claim_chosen), "reserved" (see is_reserved), or
-- {ready left, a hold for each taker, about how many bytes are left ahead of the spool or false}.

-- Returns each taker's hand, how many of the strips were used, and what is left of the last.
local function deal(strips, takers, wanted)
  local hands, used, strip, size = {}, 0, nil, 0
  for i = 1, #takers do hands[i] = {} end
  repeat
    local wanted_before = wanted
    for i = 1, #takers do
      local taker = takers[i]
      if not (strip or strips[used + 1]) then wanted = 0 end
      if wanted > 0 and taker.messages > 0 and taker.bytes > 0 then
        if not strip then used, strip = used + 1, strips[used + 1] end
        -- One taker has nobody to take turns with.
        local count = math.min(count_of(strip), wanted, #takers == 1 and taker.messages or 1)
        local given, rest = strip, nil
        if count < count_of(strip) then given, rest = tear(strip, count) end
        local its_size = size_of(given)
        if count > 1 and its_size > taker.bytes then
          count, given, rest = 1, tear(strip, 1)
          its_size = size_of(given)
        end
        table.insert(hands[i], given)
        taker.messages, taker.bytes = taker.messages - count, taker.bytes - its_size
        strip, wanted, size = rest, wanted - count, size + its_size + count * INDEX_BYTES
      end
    end
  until wanted == 0 or wanted == wanted_before
  return hands, used, strip, size
end

function ops.claim(id, takers, waiting, exclusive)
  if catalog_changed > known_home then return 'stale' end
  local lane = lane_of(id)
  if lane.grouped > 0 then return 'grouped' end
  if is_reserved(lane, takers, exclusive) then return 'reserved' end
  local share, wanted = waiting > #takers and math.ceil(lane.ready / waiting) or STEP, 0
  for i = 1, #takers do
    takers[i].messages = math.min(takers[i].messages, share)
    wanted = wanted + takers[i].messages
  end
  wanted = lane.doomed == 0 and math.min(wanted, lane.ready, STEP) or 0

  local strips, from_index, spooled = lane.fresh, false, nil
  if wanted > 0 and (lane.unsorted or lane.fresh_count < lane.ready) then
    index_fresh(lane)
    spooled = first_spooled(lane)
    strips, from_index = ready_strips(lane, '-', spooled and '(' .. spooled or '+', wanted), true
  end
  local ready, hands, used, rest, size = lane.ready, deal(strips, takers, wanted)
  local holds = hold(lane, takers, hands, exclusive)
  if used > 0 and from_index then
    write('ZREMRANGEBYRANK', lane.ready_key, 0, used - 1)
    if rest then write('ZADD', lane.ready_key, 0, rest) end
  elseif used > 0 then
    lane.fresh, lane.fresh_count = {rest}, lane.fresh_count - (ready - lane.ready)
    for i = used + 1, #strips do table.insert(lane.fresh, strips[i]) end
  end
  if not spooled then return {lane.ready, holds, false} end
  -- Strips differ a hundredfold in size. Guessing too little would have far too much read ahead.
  local mean = used > 0 and (size + (rest and size_of(rest) or 0)) / used or 0
  local last = call('ZRANGE', lane.ready_key, '(' .. spooled, '-', 'BYLEX', 'REV', 'LIMIT', 0, 1)[1]
  if not last then return {lane.ready, holds, 0} end
  mean = math.max(mean, size_of(last) + count_of(last) * INDEX_BYTES)
  return {lane.ready, holds, math.ceil(mean * call('ZLEXCOUNT', lane.ready_key, '-', '(' .. spooled))}
end
