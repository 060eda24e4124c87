-- scan: list the ready messages that a consumer has not looked at yet. Changes nothing.
--
-- `seen` is a Seen of ops.py, and `cursors` maps each rank to the last place looked at. Both start
-- afresh if the consumer may have missed something behind its cursors. With `below`, only higher
-- ranks are listed. Returns a Scanned of ops.py.

function ops.scan(id, seen, cursors, below, limit)
  local lane, returned, freed, pages = lane_of(id), {}, {}, {}
  local afresh = seen.epoch ~= lane.epoch or seen.returns < lane.returns_lost
  local returns, is_complete = lane.returns, true
  if afresh then
    cursors, below = {}, false
  elseif seen.returns < lane.returns then
    local page = call('ZRANGE', lane.returned_key, format('(%d', seen.returns), '+inf', 'BYSCORE',
      'LIMIT', 0, STEP, 'WITHSCORES')
    for i = 1, #page, 2 do
      if sub(page[i], 1, INDEX_END) <= (cursors[sub(page[i], 1, 1)] or '') then
        returned[#returned + 1] = page[i]
      end
    end
    if #page == 2 * STEP then returns = tonumber(page[#page]) end
  end
  if seen.frees < lane.frees and not afresh then
    freed = lane.frees - seen.frees > STEP
      or call('ZRANGE', lane.freed_key, format('(%d', seen.frees), '+inf', 'BYSCORE')
  end

  for rank in next_rank, lane do
    if lane.doomed == 1 or (below and byte(rank) >= byte(below)) then break end
    local from, last = cursors[rank] or rank .. FIRST_PLACE, rank .. LAST_PLACE
    local strips, count = strips_after(lane, from, last, limit)
    local parts, next_part = parts_after(lane, 'r', from, last, PARTS_A_PAGE)
    pages[#pages + 1] = {from, {strips, count >= limit, describe_parts(parts), next_part}}
    limit = limit - count
    is_complete = limit > 0 and #parts == 0
    if not is_complete then break end
  end
  return {
    {epoch = lane.epoch, returns = returns, frees = lane.frees, spills = lane.spills},
    afresh, lane.grouped > 0, lane.spooled > 0, returned, returns < lane.returns, freed, pages,
    is_complete,
  }
end
