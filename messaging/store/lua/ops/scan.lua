-- scan: list the ready tickets that a consumer has not looked at yet. Changes nothing.
--
-- `cursors` maps each rank to the last ticket looked at, and `returns_seen` is the last return heard of
-- (-1 at first). Both start afresh if scans were restarted since `epoch`. Stops before `below`, if
-- given. Tickets of other consumers' groups are passed over.
-- Returns {epoch, whether it started afresh, grouped, tickets, last ticket if `limit` cut the scan
--          short or false, cursors as a flat list, returns_seen, whether more returns remain}.

function ops.scan(id, consumer, epoch, cursors, returns_seen, below, limit)
  local lane = lane_of(id)
  local afresh = epoch < lane.restarted
  if afresh then cursors, returns_seen, below = {}, -1, false end
  local found, owners, more_returns = {}, {}, false

  local function consider(ticket)
    if #ticket > PLAIN_LENGTH then
      local _, group = extras_of(ticket)
      if group ~= '' then
        if owners[group] == nil then owners[group] = call('HGET', lane.groups_key, group) end
        if not may_take(owners[group], consumer, ticket) then return end
      end
    end
    found[#found + 1] = ticket
  end

  if returns_seen >= 0 and returns_seen < lane.returns then
    local page = call('ZRANGE', lane.returned_key, format('(%d', returns_seen), '+inf', 'BYSCORE',
      'LIMIT', 0, STEP, 'WITHSCORES')
    for i = 1, #page, 2 do
      if page[i] <= (cursors[sub(page[i], 1, 1)] or '') then consider(page[i]) end
    end
    more_returns = #page == 2 * STEP
    if more_returns then returns_seen = tonumber(page[#page]) end
  end
  if not more_returns then returns_seen = lane.returns end

  local head, frontier = lane.doomed == 0 and next_rank_head(lane, ''), false
  while head and not frontier do
    local rank = sub(head, 1, 1)
    -- Not `below < to`: Lua compares by the server's locale, which may put "~" anywhere.
    local to = below and string.byte(below) <= string.byte(rank) and below or rank .. '~'
    local page = call('ZRANGE', lane.ready_key, '(' .. (cursors[rank] or rank), '(' .. to, 'BYLEX',
      'LIMIT', 0, limit)
    for i = 1, #page do consider(page[i]) end
    cursors[rank], limit = page[#page] or cursors[rank], limit - #page
    if limit == 0 then frontier = page[#page] else head = next_rank_head(lane, rank) end
  end

  local positions = {}
  for _, ticket in pairs(cursors) do positions[#positions + 1] = ticket end
  return {lane.epoch, afresh, lane.grouped > 0, found, frontier, positions, returns_seen, more_returns}
end
