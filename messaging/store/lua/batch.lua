-- batch: run a node's operations in order, as one atomic write.
--
-- ARGV[1] is a Header of batch.py. Each of its calls is {first argument, first key, first
-- blob, the name of an operation, its parameters...}.
-- Returns FENCED if the node or this link of it was replaced. Otherwise returns
-- {wrote, results, lanes woken, timers set, directory changes, failures}, less any empty lists at
-- the end. The reply to a batch that wrote is kept, so that join.lua can give it again if it is lost.

local last_blob -- that any batch has accounted for
local blobs_before -- the number before that of this batch's first blob

-- Returns whether this is the node's present link.
local function begin_batch(clock_ahead_ms)
  STATE, NODES, DIRECTORY, CHANGES, LANES, TIMERS, SENDERS, LEASES, BRANCHES, BRANCH_SENDS =
    unpack(KEYS, 1, 10)
  BLOBS, BLOB_SHARES, PARTS, SEGMENTS, SEGMENT_REVIEWS, TIMELINE = unpack(KEYS, 11, 16)
  wrote, lanes, senders, logs, blob_changes, events = false, {}, {}, nil, nil, nil

  local present_link, stored_generation, stored_sequence
  present_link, stored_generation, routes_changed, catalog_changed, stored_sequence, last_blob,
    timeline_start, timeline_end, registry = unpack(call('HMGET', STATE, 'link:' .. node, 'generation',
      'routes', 'catalog', 'sequence', 'blob', 'timeline_start', 'timeline_end', 'registry'))
  timeline_start, timeline_end = tonumber(timeline_start) or 0, tonumber(timeline_end) or 0
  generation = tonumber(stored_generation) or 0
  catalog_changed, routes_changed = tonumber(catalog_changed) or 0, tonumber(routes_changed) or 0
  if routes_changed < catalog_changed then routes_changed = catalog_changed end

  local seconds, microseconds = unpack(call('TIME'))
  now_us = seconds * 1000000 + microseconds + clock_ahead_ms * 1000
  now_ms = (now_us - now_us % 1000) / 1000
  sequence = tonumber(stored_sequence) or 0
  if sequence < now_us then sequence = now_us end
  return not link or tonumber(present_link) == link
end

local function unheard_changes()
  if not link or generation <= known_generation then return NONE end
  wrote = true -- so that the node believes only what the replicas have too
  local changes = {}
  for i, entry in ipairs(call('XRANGE', CHANGES, known_generation + 1, '+')) do
    changes[i] = {tonumber(string.match(entry[1], '^%d+')), cmsgpack.unpack(entry[2][2])}
  end
  return changes
end

local function run_call(its_first_arg, its_first_key, its_first_blob, name, ...)
  first_arg, first_key, first_blob = its_first_arg, its_first_key, blobs_before + its_first_blob
  return ops[name](...)
end

local function run_batch(number, batch, blobs, blobs_are_arguments)
  local first_sequence, results, failures = sequence, {}, nil
  blobs_before = 0
  if blobs > 0 then
    local last = find_blobs(blobs, blobs_are_arguments, tonumber(last_blob) or 0)
    blobs_before = last - blobs - 1
    call('HSET', STATE, 'blob', format('%d', last))
  end
  for i = 1, #batch do
    local ok, result = pcall(run_call, unpack(batch[i]))
    results[i] = ok and result or false
    if not ok then
      failures = failures or {}
      failures[#failures + 1] = {i, type(result) == 'table' and result.err or result}
    end
  end

  local woken, timers = save_lanes()
  save_logs()
  save_senders()
  if events then save_events() end
  local changes = unheard_changes()

  local parts = {wrote, results, woken, timers, changes, failures or NONE}
  while parts[#parts] == NONE do parts[#parts] = nil end
  local reply = cmsgpack.pack(parts)
  if wrote and link then
    local kept = format('%d ', number) .. reply -- %s would stop at a zero byte
    if events or sequence > first_sequence then
      call('HSET', STATE, 'reply:' .. node, kept, 'sequence', format('%d', sequence),
        'timeline_end', format('%d', timeline_end))
    else
      call('HSET', STATE, 'reply:' .. node, kept)
    end
  end
  return reply
end

return function(keys, arguments)
  KEYS, ARGV = keys, arguments
  local clock_ahead_ms, number, calls, blobs, blobs_are_arguments
  node, clock_ahead_ms, link, number, known_generation, known_home, timeline_limit, lane_keys, keeping,
    calls, blobs, blobs_are_arguments = unpack(cmsgpack.unpack(arguments[1]))
  link = link > 0 and link
  local reply = begin_batch(clock_ahead_ms) and run_batch(number, calls, blobs, blobs_are_arguments)
  ARGV = nil -- It may be large.
  return reply or redis.error_reply('FENCED this node has lost its lease')
end
