-- tend: one step of all that time asks of a lane at `at_ms`: make due messages ready, empty old
-- bins, and drop a lane that was deleted. Sets the lane's timer for what remains.
-- With `postponed_ms`, a lane that is not being dropped is left as it is for that long.
-- Returns {expired tickets, which the node moves or removes; parts that it has to attend to}.

local FIRING_RETRY_MS = 1000 -- for schedules that are due, in case the node cannot fire them

local function first_score(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

-- Takes the first items out of an index. Returns the strips in them.
local function pop_strips(key, limit)
  local strips = call('ZRANGE', key, 0, limit - 1)
  if #strips > 0 then write('ZREMRANGEBYRANK', key, 0, limit - 1) end
  for i, item in ipairs(strips) do strips[i] = string.match(item, '^[^|]*') end
  return strips
end

-- Returns whether the lane is gone. Its counts mean nothing meanwhile.
local function drop_step(lane)
  index_fresh(lane)
  local parts = shelved(lane, '[o', '(p', STEP / 10)
  local dropped = #parts + empty_trash(lane, '-', '+')
  for _, part in ipairs(describe_parts(parts)) do delete_part(part[1], part[2]) end
  write_all('ZREM', lane.shelves_key, parts)
  if lane.spooled > 0 then -- Nothing may look for the parts now.
    write('ZREMRANGEBYLEX', lane.shelves_key, '-', '(o')
    lane.spooled, lane.changed = 0, true
  end
  for _, key in ipairs({lane.ready_key, lane.delayed_key, lane.holds_key}) do
    local strips = pop_strips(key, STEP)
    release_entries(lane, strips)
    dropped = dropped + #strips
  end
  if dropped > 0 then return false end
  -- A queue shares its log only with the lane of its consumed messages. The last to go deletes it.
  local sharer = ({q = 'k', k = 'q'})[lane.kind]
  if sharer and call('HEXISTS', LANES, sharer .. sub(lane.id, 2)) == 0 then
    save_log(log_of(lane))
    write('UNLINK', lane.log_key, lane.shares_key)
  end
  write('UNLINK', lane.expiring_key, lane.returned_key, lane.marks_key, lane.groups_key,
    lane.idle_key, lane.freed_key, lane.sources_key, lane.shelves_key)
  write('HDEL', LANES, lane.id)
  lanes[lane.id] = nil
  return true
end

-- Messages fall due in order, so none overtakes one that is still in the spool.
local function due_tickets(lane, at_ms)
  local flat = call('ZRANGE', lane.delayed_key, '-inf', at_ms, 'BYSCORE', 'LIMIT', 0, STEP, 'WITHSCORES')
  local part, due = lane.spooled > 0 and shelved(lane, '[<d', '(<e', 1)[1], {}
  for i = 1, #flat, 2 do
    if part and format('%013d', flat[i + 1]) .. sub(flat[i], 1, INDEX_END) > ends_of(part) then break end
    due[#due + 1] = flat[i]
  end
  return due
end

function ops.tend(id, at_ms, postponed_ms)
  local lane = lane_of(id)
  write('ZREM', TIMERS, id)
  if lane.doomed == 1 then
    if not drop_step(lane) then set_timer(lane, at_ms) end
    return {NONE, NONE}
  end
  if postponed_ms > 0 then
    if lane.exists then set_timer(lane, at_ms + postponed_ms) end
    return {NONE, NONE}
  end
  local due = due_tickets(lane, at_ms)
  make_waiting_again(lane, (take_waiting(lane, due)), 0)
  empty_trash(lane, '-', format('(%013d~', at_ms))

  if lane.kind == 'j' and lane.ready > 0 then set_timer(lane, at_ms + FIRING_RETRY_MS) end
  local bin = call('ZRANGE', lane.trash_key, 0, 0)[1]
  if bin then set_timer(lane, tonumber(sub(bin, 1, 13))) end
  for _, key in ipairs({lane.delayed_key, lane.expiring_key}) do
    local next_ms = first_score(key)
    if next_ms then set_timer(lane, next_ms) end
  end
  local part = shelved(lane, '[w', '(x', 1)[1]
  if part then set_timer(lane, tonumber(sub(part, 2, 14))) end
  local expired = call('ZRANGE', lane.expiring_key, '-inf', at_ms, 'BYSCORE', 'LIMIT', 0, STEP)
  -- What has come back from the spool is dealt with before more does.
  if #due == STEP or #expired == STEP then return {expired, NONE} end
  return {expired, describe_parts(shelved(lane, '[w', format('(w%013d~', at_ms), PARTS_A_PAGE))}
end
