-- locate: where tickets are. Changes nothing. Returns a Located of ops.py.

-- The items of the parts on a shelf that may hold any of the places, which are in order.
local function parts_among(lane, shelf, places, items)
  local first, last, lows = places[1], places[#places], '(<' .. shelf
  local between = shelved(lane, lows .. first .. '~', lows .. last .. '~', #places + 1)
  local are_scattered = #between > #places
  for i = 1, are_scattered and #places or 1 do
    for _, item in ipairs(parts_covering(lane, shelf, places[i])) do items[item] = true end
  end
  for i = 1, are_scattered and 0 or #between do items[between[i]] = true end
end

function ops.locate(id, tickets)
  local lane, holders, known, places, parts = lane_of(id), {}, {}, {}, {}
  local dues = find_waiting(lane, tickets)
  for i, ticket in ipairs(tickets) do
    holders[i] = false
    if not dues[i] and lane.held > 0 then
      local start = sub(ticket, 1, ENTRY_END)
      known[start] = known[start] or holders_around(lane, ticket)
      holders[i] = known[start][ticket] or false
    end
    if not (dues[i] or holders[i]) then places[#places + 1] = sub(ticket, 1, INDEX_END) end
  end
  if lane.spooled > 0 and #places > 0 then
    local items = {}
    table.sort(places)
    parts_among(lane, 'r', places, items)
    parts_among(lane, 'e', places, items)
    for item in pairs(items) do parts[#parts + 1] = item end
  end
  return {dues, holders, read_all('HMGET', lane.marks_key, tickets), describe_parts(parts), lane.spills}
end
