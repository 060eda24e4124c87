-- Reading tickets. store/tickets.py describes them.

local PLAIN_LENGTH, LARGE_BYTES, HISTORY_RANK = 26, 4096, '0'

local function size_of(ticket)
  return tonumber(sub(ticket, 18, 26))
end

-- Returns the expiry time, the group, "!" if the message closes it, and the last value.
local function extras_of(ticket)
  if #ticket == PLAIN_LENGTH then return '0', '', '', '' end
  return string.match(ticket, '^:(%d+):(%x*):(!?):(%x*)$', PLAIN_LENGTH + 1)
end
