-- change_part: replace or delete a part's record, and do what follows for its lane.
--
-- `change` is a PartChange of ops.py. The node has read the part's index, and so has worked out
-- all of it. Returns false, having done nothing, if the part has changed since the node read it.
-- Otherwise returns true, or "newly damaged" if it has added to the list of damaged segments.
-- The operation's keys are that list and the loans.

-- An entry may be in Redis still, or again, for other tickets.
local function is_in_redis(lane, log, id, is_shared)
  return is_shared and (log.locations[id] or call('HEXISTS', lane.shares_key, id) == 1
    or call('XRANGE', lane.log_key, id, id)[1])
end

local function take_back(lane, part_id, segment, fetched)
  local log, strips, dues, lent = log_of(lane), fetched.strips, fetched.dues, {}
  for _, entry in ipairs(fetched.entries) do
    local id, tickets, is_shared, blob, whole_blob, patch = unpack(entry)
    if is_in_redis(lane, log, id, is_shared) then
      change_shares(log, id, tickets)
    elseif type(blob) == 'string' then
      locate_entry(log, id, tickets, blob, 0, patch)
      lent[#lent + 1] = id
    else
      locate_entry(log, id, tickets, use_blob(blob), whole_blob > 0 and use_blob(whole_blob) or 0, patch)
    end
  end
  if #lent > 0 then
    local loan = format('%s %s %s-%d ', segment, lane.id, part_id, now_us) .. table.concat(lent, ' ')
    count_part(segment, write('ZADD', KEYS[first_key + 2], now_ms + fetched.loan_ms, loan))
  end
  if #dues == 0 then add_members(lane.ready_key, strips) end
  for i = 1, #dues do
    write('ZADD', lane.delayed_key, dues[i], strips[i])
    set_timer(lane, dues[i])
  end
  for i = 1, #strips do
    if has_extras(strips[i]) then
      watch_expiry(lane, strips[i])
      count_in_group(lane, strips[i], 1)
    end
  end
  mark_values(lane, strips, nil)
  lane.gained, lane.fetched_ms = true, now_ms
end

function ops.change_part(id, change)
  local lane, part_id = lane_of(id), change.id
  local record, left = unpack(call('HMGET', PARTS, part_id, part_id .. '-'))
  if record ~= change.old_record or (left or '') ~= change.old_left then return false end
  if change.new_segment and call('HEXISTS', SEGMENTS, change.new_segment) == 0 then return false end

  if lane.doomed == 1 then change.record = nil end
  local segment = cjson.decode(record).segment
  write_all('ZREM', lane.shelves_key, change.old_items)
  if not change.record then
    delete_part(part_id, record)
  else
    write('HSET', PARTS, part_id, change.record)
    write('HDEL', PARTS, part_id .. '-')
    add_members(lane.shelves_key, change.items)
    if change.new_segment then
      count_part(change.new_segment, 1)
      count_part(segment, -1)
    else
      review_segment(segment, QUIET_MS)
    end
  end
  if lane.doomed == 1 then return true end
  if change.attend_ms then set_timer(lane, change.attend_ms) end

  for name, by in pairs(change.counts) do lane[name] = lane[name] + by end
  leave(lane, change.leaving or NONE)
  record_event('removed', lane, change.leaving or NONE, change.note)
  record_event('restored', lane, change.entering or NONE, change.note)
  forget_marks(lane, change.erased or NONE)
  if change.entering then
    enter(lane, change.entering)
    mark_values(lane, change.entering, part_id)
  end
  mark_values(lane, change.unreadable or NONE, nil)
  mark_values(lane, change.mended or NONE, part_id)
  if change.restarts_scans then restart_scans(lane) end
  if change.fetched then take_back(lane, part_id, segment, change.fetched) end
  if depth_of(lane) == 0 then -- Messages that were given up unread could not be counted out.
    lane.grouped, lane.guarded, lane.guarded_bytes = 0, 0, 0
  end
  lane.changed = true
  local is_news = change.damage and write('HSET', KEYS[first_key + 1], segment, change.damage) == 1
  return is_news and 'newly damaged' or true
end
