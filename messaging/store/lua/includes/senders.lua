-- What each stream of sends has come to, so that a repeat gets its first outcome (EXT-23).
--
-- A sender's field is two doubles, the time in milliseconds and the last sequence decided, then
-- " <from>-<to>=<error code>" for each run of refused sends. Past KEPT_RUNS the oldest runs merge
-- into one whose outcome is unknown.

local KEPT_RUNS, UNKNOWN = 100, 'ConnectionLost'

local SENDER, NEW_SENDER = '<dd', struct.pack('<dd', 0, -1)

local senders

-- Reads the records of senders, unless this batch has them already.
local function load_senders(names)
  local stored = read_all('HMGET', SENDERS, names)
  for i = 1, #names do
    if not senders[names[i]] then
      local record = stored[i] or NEW_SENDER
      local _, last, rest = struct.unpack(SENDER, record)
      senders[names[i]] = {last = last, runs = sub(record, rest), changed = false}
    end
  end
end

-- For a send that has been tried before: "repeat", or the code that it was refused with.
local function first_outcome(name, number)
  for from, to, code in string.gmatch(senders[name].runs, ' (%d+)%-(%d+)=(%S+)') do
    if tonumber(from) <= number and number <= tonumber(to) then return code end
  end
  return 'repeat'
end

local function record_outcome(name, number, refusal)
  local sender = senders[name]
  if refusal then
    local ending = format('-%d=%s', number - 1, refusal) -- Another shard may have any between.
    if sub(sender.runs, -#ending) == ending then
      sender.runs = sub(sender.runs, 1, -#ending - 1) .. format('-%d=%s', number, refusal)
    else
      local runs, count = string.gsub(sender.runs .. format(' %d-%d=%s', number, number, refusal),
        '=', '=')
      if count > KEPT_RUNS then
        runs = string.gsub(runs, '^ (%d+)%S+ %d+%-(%d+)%S+', ' %1-%2=' .. UNKNOWN)
      end
      sender.runs = runs
    end
  end
  sender.last, sender.changed = number, true
end

local function save_senders()
  local fields = {}
  for name, sender in pairs(senders) do
    if sender.changed then
      fields[#fields + 1] = name
      fields[#fields + 1] = struct.pack(SENDER, now_ms, sender.last) .. sender.runs
    end
  end
  write_all('HSET', SENDERS, fields)
end
