-- The ready message that has waited longest, and dropping it to make room (EXT-12).

-- The first rank after `rank` that has ready messages, in Redis or the spool. With no `rank`, the
-- very first. Made for a `for` loop.
local function next_rank(lane, rank)
  local from = rank and '(' .. rank .. '~' or '-'
  local head = call('ZRANGE', lane.ready_key, from, '+', 'BYLEX', 'LIMIT', 0, 1)[1]
  local spooled = first_spooled(lane, rank)
  if spooled and not (head and byte(head) < byte(spooled)) then head = spooled end
  return head and sub(head, 1, 1)
end

-- Returns the oldest ready strip. If a part may hold an older message, returns instead the place
-- where that part begins, and its item. With `after`, an entry of the log, only later ones count.
local function oldest_ready(lane, after)
  index_fresh(lane)
  local oldest, its_part = false, nil

  local function consider(start, part)
    if start and not (oldest and sub(oldest, 2, INDEX_END) <= sub(start, 2, INDEX_END)) then
      oldest, its_part = start, part
    end
  end

  for rank in next_rank, lane do
    local from = format('%s%016d99', rank, after or 0)
    consider(ready_strips(lane, '(' .. from .. '~', '(' .. rank .. '~', 1)[1])
    for _, item in ipairs((parts_after(lane, 'r', from, rank .. LAST_PLACE, 1))) do
      consider((ends_of(item)), item)
    end
  end
  return oldest, its_part
end

-- `limit` is a Limit of ops.py.
local function is_over(lane, limit, messages, bytes)
  return (limit.max_depth > 0 and depth_of(lane) + messages > limit.max_depth)
    or (limit.max_bytes > 0 and lane.bytes + bytes > limit.max_bytes)
end

-- Whether a topic other than the limit's has fed the lane, and has not chosen to drop messages.
-- Then all that the lane held when such a topic last did is guarded: it stays, and does not count.
local function is_guarded(lane, limit)
  local notes = limit.source ~= '' and call('HGETALL', lane.sources_key) or NONE
  for i = 1, #notes, 2 do
    if notes[i] ~= limit.source and string.match(notes[i + 1], '^%d+ ') then return true end
  end
  return false
end

-- Drops the oldest ready messages while the lane is over its limit. The one with the sequence
-- `newest` stays, even where held messages alone are too many.
-- Returns the item of a part that has to come back from the spool before this can go on, if any.
local function drop_oldest(lane, limit, newest)
  if not is_over(lane, limit, 0, 0) then return nil end
  local after, spared, spared_bytes = nil, 0, 0
  if is_guarded(lane, limit) then
    after, spared, spared_bytes = lane.guarded_until, lane.guarded, lane.guarded_bytes
  end
  for _ = 1, limit.messages + STEP do
    if not is_over(lane, limit, -spared, -spared_bytes) then return nil end
    local oldest, part = oldest_ready(lane, after)
    if part or not oldest then return part end
    if entry_of(oldest) + sub(oldest, ENTRY_END + 1, INDEX_END) >= newest then return nil end
    remove_waiting(lane, {count_of(oldest) > 1 and (tear(oldest, 1)) or oldest}, 'removed', 'displaced')
  end
end
