-- Deleted tickets that can still be restored. A bin's name starts with the time when it is
-- emptied, in 13 digits, so the trash is sorted by that time.

-- Takes one step's worth of entries between two bounds. Returns tickets and their due times.
local function take_trash(lane, from, to)
  local entries = call('ZRANGE', lane.trash_key, from, to, 'BYLEX', 'LIMIT', 0, STEP)
  local tickets, dues = {}, {}
  for i = 1, #entries do
    local due_ms, ticket = string.match(entries[i], '|(%d+)|(.*)$')
    tickets[i], dues[i] = ticket, tonumber(due_ms)
  end
  if #entries > 0 then
    write_all('ZREM', lane.trash_key, entries)
    lane.trashed, lane.changed = lane.trashed - #entries, true
  end
  return tickets, dues
end

local function empty_trash(lane, from, to)
  local tickets = take_trash(lane, from, to)
  if #tickets > 0 then erase(lane, tickets) end
  return #tickets
end
