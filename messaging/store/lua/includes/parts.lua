-- A lane's parts: the messages that it has in the spool. spool/parts.py describes a part's record,
-- and makes the items by which the lane's shelves list it. Each item ends in "|<the part's id>".
--
-- A shelf of ranges has two items for a part: "<" .. shelf .. "low|high|id", and
-- ">" .. shelf .. "high|low|id". Ranges may overlap.

local function shelved(lane, from, to, limit)
  return call('ZRANGE', lane.shelves_key, from, to, 'BYLEX', 'LIMIT', 0, limit)
end

local function shelved_backwards(lane, from, to, limit)
  return call('ZRANGE', lane.shelves_key, from, to, 'BYLEX', 'REV', 'LIMIT', 0, limit)
end

-- Returns the two ends of a range's item, in the item's order.
local function ends_of(item)
  return string.match(item, '^..([^|]*)|([^|]*)|')
end

-- The items of the parts whose range includes `place`. Counting tells how many to look for.
local function parts_covering(lane, shelf, place)
  local lows, highs = '<' .. shelf, '>' .. shelf
  local from, found = '(' .. lows .. place .. '~', {}
  local count = call('ZLEXCOUNT', lane.shelves_key, '[' .. lows, from)
    - call('ZLEXCOUNT', lane.shelves_key, '[' .. highs, '(' .. highs .. place)
  local limit = count
  while #found < count do
    local page = shelved_backwards(lane, from, '[' .. lows, limit)
    if #page == 0 then break end
    for _, item in ipairs(page) do
      local _, high = ends_of(item)
      if high >= place then found[#found + 1] = item end
    end
    from, limit = '(' .. page[#page], math.min(4 * limit, STEP)
  end
  return found
end

-- The items of the parts that may have something after `place`: all that begin by then, and up to
-- `most` that begin by `last`. Also returns where the next one begins, or false.
local function parts_after(lane, shelf, place, last, most)
  if lane.spooled == 0 then return NONE, false end
  local found, lows = {}, '(<' .. shelf
  for _, item in ipairs(parts_covering(lane, shelf, place)) do
    if select(2, ends_of(item)) ~= place then found[#found + 1] = item end
  end
  local later = shelved(lane, lows .. place .. '~', lows .. last .. '~', most + 1)
  for i = 1, math.min(#later, most) do found[#found + 1] = later[i] end
  return found, later[most + 1] and (ends_of(later[most + 1])) or false
end

-- Where the first part of ready messages begins, or nothing. With `rank`, among the later ranks.
local function first_spooled(lane, rank)
  local item = lane.spooled > 0 and shelved(lane, rank and '(<r' .. rank .. '~' or '[<r', '(<s', 1)[1]
  return item and (ends_of(item)) or nil
end

-- For each item, {the part's id, its record, the strips that have left it since that was written}.
local function describe_parts(items)
  local parts = {}
  for i, item in ipairs(items) do
    local id = string.match(item, '[^|]*$')
    local record, left = unpack(call('HMGET', PARTS, id, id .. '-'))
    parts[i] = {id, record, left or ''}
  end
  return parts
end

-- Has the spooler look at a segment: nothing may need it any more, or little of it.
local function review_segment(segment, after_ms)
  write('ZADD', SEGMENT_REVIEWS, now_ms + after_ms, segment)
end

local function count_part(segment, by)
  local parts = write('HINCRBY', SEGMENTS, segment .. '#', by)
  if by < 0 then review_segment(segment, parts > 0 and QUIET_MS or 0) end
end

local function delete_part(id, record)
  write('HDEL', PARTS, id, id .. '-')
  count_part(cjson.decode(record).segment, -1)
end

-- Notes that strips are not in a part, though its record lists them. Only a node can find their
-- positions, so one is asked to attend to the part.
local function strike_from_part(lane, id, strips)
  local earlier = call('HGET', PARTS, id .. '-')
  write('HSET', PARTS, id .. '-', (earlier and earlier .. ' ' or '') .. table.concat(strips, ' '))
  write('ZADD', lane.shelves_key, 0, STRUCK .. id)
  set_timer(lane, now_ms + 1000)
end

-- The mark of a last value is its newest ticket, and then "@<part>" while that is in the spool.
local function mark_values(lane, strips, part_id)
  for i = 1, #strips do
    local _, _, _, value = extras_of(strips[i])
    local mark = value ~= '' and call('HGET', lane.marks_key, '=' .. value)
    if mark and string.match(mark, '^[^@]*') == strips[i] then
      write('HSET', lane.marks_key, '=' .. value, part_id and strips[i] .. '@' .. part_id or strips[i])
    end
  end
end
