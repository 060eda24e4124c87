-- The list of the spool's segments. A segment is listed before it is written and unlisted before
-- it is deleted, so a file that is not listed is never needed.
--
-- Each of these counts as a write, so that the node deletes nothing on the word of a primary that
-- has been replaced.

-- begin_segment: list a segment. If no part has come to name it by `review_ms`, it is collected.
function ops.begin_segment(name, record, size, review_ms)
  write('HSET', SEGMENTS, name, record)
  write('HINCRBY', STATE, 'spool_bytes', size)
  review_segment(name, review_ms)
end

-- end_segment: the node has made all the parts that it could.
function ops.end_segment(name)
  local record, parts = unpack(call('HMGET', SEGMENTS, name, name .. '#'))
  if record then review_segment(name, (tonumber(parts) or 0) > 0 and QUIET_MS or 0) end
end

-- list_part: add to a segment's record a part that it was not written for.
function ops.list_part(name, part_id)
  local listed = call('HGET', SEGMENTS, name)
  if not listed then return end
  local record = cjson.decode(listed)
  table.insert(record.parts, part_id)
  write('HSET', SEGMENTS, name, cjson.encode(record))
end

-- review_segments: unlist those that are due for a look and have no part, unless a backup holds
-- them. `quiet_ms` may shorten the wait of those that have parts.
-- The operation's keys are that hold and the list of damaged segments.
-- Returns {the names of those unlisted, the names of the others that were due}.
function ops.review_segments(limit, quiet_ms)
  local unlisted, thinned = {}, {}
  if call('EXISTS', KEYS[first_key + 1]) == 1 then return {unlisted, thinned} end
  local due = call('ZRANGE', SEGMENT_REVIEWS, '-inf', now_ms + QUIET_MS - quiet_ms, 'BYSCORE',
    'LIMIT', 0, limit)
  for _, name in ipairs(due) do
    local record, parts = unpack(call('HMGET', SEGMENTS, name, name .. '#'))
    if (tonumber(parts) or 0) > 0 then
      thinned[#thinned + 1] = name
    elseif record then
      write('HDEL', SEGMENTS, name, name .. '#')
      write('HDEL', KEYS[first_key + 2], name)
      write('HINCRBY', STATE, 'spool_bytes', -cjson.decode(record).size)
      unlisted[#unlisted + 1] = name
    end
  end
  write_all('ZREM', SEGMENT_REVIEWS, due)
  return {unlisted, thinned}
end

-- unlisted_segments: those of the names that are not listed.
function ops.unlisted_segments(names)
  local unlisted = {}
  wrote = true
  for i, record in ipairs(read_all('HMGET', SEGMENTS, names)) do
    if not record then unlisted[#unlisted + 1] = names[i] end
  end
  return unlisted
end

-- clear_damage: take a segment off the list of damaged ones, which is the operation's key, unless
-- a part still has unreadable messages in it. Returns whether it did.
function ops.clear_damage(name)
  local listed = call('HGET', SEGMENTS, name)
  for _, record in ipairs(listed and read_all('HMGET', PARTS, cjson.decode(listed).parts) or NONE) do
    local part = record and cjson.decode(record)
    if part and part.unreadable and part.segment == name then return false end
  end
  return write('HDEL', KEYS[first_key + 1], name) == 1
end
