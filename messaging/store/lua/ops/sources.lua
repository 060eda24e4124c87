-- sources: the topics that may have fed what a subscription holds, its trash included, as a list
-- of {uid, name at the time}. A topic counts while any message is as old as its latest one.

local KEPT_SOURCES = 100 -- past this, those that no longer count are forgotten

-- No message of the lane has an earlier entry. With too many to look at, that is 0.
local function earliest_entry(lane)
  local earliest = math.huge
  local start, part = oldest_ready(lane), shelved(lane, '[o', '(p', 1)[1]
  if start then earliest = entry_of(start) end
  if part then earliest = math.min(earliest, entry_of(part)) end
  for key, pattern in pairs({
    [lane.holds_key] = '.*', [lane.delayed_key] = '.*', [lane.trash_key] = '[^|]*$',
  }) do
    if call('ZCARD', key) > STEP then return 0 end
    for _, item in ipairs(call('ZRANGE', key, 0, -1)) do
      earliest = math.min(earliest, entry_of(string.match(item, pattern)))
    end
  end
  return earliest
end

function ops.sources(id)
  local lane = lane_of(id)
  local fields, earliest, found, spent = call('HGETALL', lane.sources_key), earliest_entry(lane), {}, {}
  for i = 1, #fields, 2 do
    local last, name = string.match(fields[i + 1], '^(%d+).(.*)$')
    if tonumber(last) >= earliest then
      found[#found + 1] = {fields[i], name}
    else
      spent[#spent + 1] = fields[i]
    end
  end
  if #spent > KEPT_SOURCES then write_all('HDEL', lane.sources_key, spent) end
  return found
end
