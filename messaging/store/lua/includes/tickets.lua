-- Reading tickets. model/tickets.py describes them.

local function size_of(ticket)
  return tonumber(sub(ticket, INDEX_END + 1, PLAIN_LENGTH))
end

-- Returns the expiry time, the group, "!" if the message closes it, the last value, and the entry
-- of its shared body.
local function extras_of(ticket)
  if #ticket == PLAIN_LENGTH then return '0', '', '', '', '' end
  return string.match(ticket, '^:(%d+):(%x*):(!?):(%x*):?(%d*)$', PLAIN_LENGTH + 1)
end

local function entry_of(ticket)
  return tonumber(sub(ticket, 2, ENTRY_END))
end
