-- tend: one step of all that time asks of a lane at `at_ms`: make due messages ready, empty old
-- bins, and drop a lane that was deleted. Sets the lane's timer for what remains.
-- With `postponed_ms`, a lane that is not being dropped is left as it is for that long.
-- Returns expired tickets, which the node moves or removes.

local function first_score(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

-- Returns whether the lane is gone.
local function drop_step(lane)
  if lane.ready + lane.delayed + lane.held + lane.trashed > 0 then
    index_fresh(lane)
    remove_waiting(lane, call('ZRANGE', lane.ready_key, 0, STEP - 1), 'removed')
    remove_waiting(lane, call('ZRANGE', lane.delayed_key, 0, STEP - 1), 'removed')
    remove_held(lane, call('HRANDFIELD', lane.held_key, STEP), 'removed')
    empty_trash(lane, '-', '+')
    return false
  end
  if lane.kind == 'q' then
    write('UNLINK', lane.log_key, lane.large_key, lane.shares_key)
    if logs then logs[lane.log_key] = nil end
  end
  write('UNLINK', lane.ready_key, lane.held_key, lane.delayed_key, lane.expiring_key,
    lane.returned_key, lane.marks_key, lane.groups_key, lane.trash_key, lane.members_key,
    lane.idle_key, lane.sources_key)
  write('HDEL', LANES, lane.id)
  lanes[lane.id] = nil
  return true
end

function ops.tend(id, at_ms, postponed_ms)
  local lane = lane_of(id)
  write('ZREM', TIMERS, id)
  if lane.doomed == 1 then
    if not drop_step(lane) then set_timer(lane, at_ms) end
    return {}
  end
  if postponed_ms > 0 then
    if lane.exists then set_timer(lane, at_ms + postponed_ms) end
    return {}
  end
  local due = call('ZRANGE', lane.delayed_key, '-inf', at_ms, 'BYSCORE', 'LIMIT', 0, STEP)
  make_waiting_again(lane, (take_waiting(lane, due)), 0)
  empty_trash(lane, '-', format('(%013d~', at_ms))

  local bin = call('ZRANGE', lane.trash_key, 0, 0)[1]
  if bin then set_timer(lane, tonumber(sub(bin, 1, 13))) end
  for _, key in ipairs({lane.delayed_key, lane.expiring_key}) do
    local next_ms = first_score(key)
    if next_ms then set_timer(lane, next_ms) end
  end
  return call('ZRANGE', lane.expiring_key, '-inf', at_ms, 'BYSCORE', 'LIMIT', 0, STEP)
end
