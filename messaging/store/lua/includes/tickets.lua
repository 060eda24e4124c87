-- Reading tickets and strips. model/tickets.py and model/strips.py describe them.
-- A ticket is also a strip of one, so what takes strips takes tickets too.

local COMMA, COLON = byte(',:', 1, 2)
local TAIL = PLAIN_LENGTH - ENTRY_END + 1 -- what each further ticket adds to a strip

-- A ticket's place in the order is its start, up to the index. These follow a rank to make the
-- first and the last place that it can have.
local FIRST_PLACE, LAST_PLACE = string.rep('0', INDEX_END - 1), string.rep('9', INDEX_END - 1)

local function has_extras(strip)
  return byte(strip, PLAIN_LENGTH + 1) == COLON
end

local function count_of(strip)
  if byte(strip, PLAIN_LENGTH + 1) ~= COMMA then return 1 end
  return 1 + (#strip - PLAIN_LENGTH) / TAIL
end

local function size_of(strip)
  local size = tonumber(sub(strip, INDEX_END + 1, PLAIN_LENGTH))
  if byte(strip, PLAIN_LENGTH + 1) == COMMA then
    -- A bundled message's size has four digits at most. Reading them as bytes makes no string.
    for at = PLAIN_LENGTH + TAIL, #strip, TAIL do
      local a, b, c, d = byte(strip, at - 3, at)
      size = size + 1000 * a + 100 * b + 10 * c + d - 1111 * 48
    end
  end
  return size
end

local function count_all(strips)
  local count = 0
  for i = 1, #strips do count = count + count_of(strips[i]) end
  return count
end

-- Returns the expiry time, the group, "!" if the message closes it, and the last value.
local function extras_of(strip)
  if not has_extras(strip) then return '0', '', '', '' end
  return string.match(strip, '^:(%d+):(%x*):(!?):(%x*)', PLAIN_LENGTH + 1)
end

local function entry_of(strip)
  return tonumber(sub(strip, 2, ENTRY_END))
end

local function is_alone(ticket)
  return sub(ticket, ENTRY_END + 1, INDEX_END) == ALONE
end

-- Returns the first `count` tickets of a longer strip, and the rest.
local function tear(strip, count)
  local at = PLAIN_LENGTH + (count - 1) * TAIL
  return sub(strip, 1, at), sub(strip, 1, ENTRY_END) .. sub(strip, at + 2)
end

local function tickets_of(strips)
  local tickets, count = {}, 0
  for i = 1, #strips do
    local strip = strips[i]
    if count_of(strip) == 1 then
      count = count + 1
      tickets[count] = strip
    else
      local start = sub(strip, 1, ENTRY_END)
      for at = PLAIN_LENGTH, #strip, TAIL do
        count = count + 1
        tickets[count] = start .. sub(strip, at - TAIL + 2, at)
      end
    end
  end
  return tickets
end
