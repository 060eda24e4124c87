-- send: store messages and settle receipts. Each send is all or nothing.
--
-- `sends` are as for checking.lua, and `sources` as for note_sources.
--
-- Returns "stale", or {sequence before the first write, outcomes, {limit, newest} for each lane
-- that trim has to finish}. Each send that is tried uses up its sequences, stored or not.
-- An outcome is "ok", {duplicate checks that failed}, "repeat", "duplicate", "not_held", "sealed",
-- "no_branch", "known_branch", an error code, or else "full <lane>" or "busy", after which no more
-- sends are tried. A merged send is "ok", or else "split":
-- nothing was done, and the sends that it was made of need an outcome each.

-- The first outcome of a send that has been tried before, or nothing.
local function earlier_outcome(names, numbers)
  load_senders(names)
  local latest = {}
  for i = 1, #names do
    local name, number = names[i], numbers[i]
    if number <= (latest[name] or senders[name].last) then return first_outcome(name, number) end
    latest[name] = number
  end
end

local function try(send, sources, untrimmed)
  local names, numbers = send.senders or NONE, send.numbers
  local earlier = earlier_outcome(names, numbers)
  if earlier then
    -- A repeat may rest on another node's write that no replica has yet; WAIT covers only writes.
    if earlier == 'repeat' then wrote = true end
    return send.merged and 'split' or earlier
  end
  local refusal, found, failed = check(send)
  if refusal and send.merged then return 'split' end
  if must_wait(refusal) then return refusal, true end
  for i = 1, #names do record_outcome(names[i], numbers[i], refusal) end
  if refusal or send.is_trial then return refusal or 'ok' end
  apply(send, failed, sources, untrimmed)
  return found or 'ok'
end

function ops.send(uses_routes, sends, sources, planned_at)
  if is_stale(planned_at or known_home, uses_routes) then return 'stale' end
  local before, outcomes, untrimmed = sequence, {}, {}
  for n = 1, #sends do
    local outcome, is_last = try(sends[n], sources, untrimmed)
    outcomes[n] = outcome
    if is_last then break end
    sequence = sequence + (sends[n].sequences or 0)
  end
  ops.note_sources(sources)
  return {before, outcomes, untrimmed}
end
