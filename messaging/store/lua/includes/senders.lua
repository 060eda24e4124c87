-- What each stream of sends has come to, so that a repeat gets its first outcome (EXT-23).
--
-- Field "<sender>" is "<ms> <last sequence decided>". Field "<sender>!<sequence>" is
-- "<ms> <error code>" and exists only for a send that was refused.

local last_sent, senders_changed = {}, {}

local function sender_field(name)
  return string.match(call('HGET', SENDERS, name) or '', ' (.*)$')
end

-- Returns nothing for a new send, else "repeat" or the code that it was refused with.
local function first_outcome(sender, number)
  local last = last_sent[sender]
  if not last then
    last = tonumber(sender_field(sender)) or -1
    last_sent[sender] = last
  end
  if number > last then return nil end
  return sender_field(sender .. format('!%d', number)) or 'repeat'
end

local function record_outcome(sender, number, refusal)
  last_sent[sender], senders_changed[sender] = number, true
  if refusal then
    write('HSET', SENDERS, sender .. format('!%d', number), format('%d %s', now_ms, refusal))
  end
end

local function save_senders()
  local fields = {}
  for sender in pairs(senders_changed) do
    fields[#fields + 1] = sender
    fields[#fields + 1] = format('%d %d', now_ms, last_sent[sender])
  end
  write_all('HSET', SENDERS, fields)
end
