-- batch: run a node's operations in order, as one atomic write.
--
-- ARGV[1] is {node, link, batch number, generation, lanes, operations}; an operation is
-- {first argument, first key, name, ...}. `link` is false for a batch that only reads.
-- Returns FENCED if the node or this link of it was replaced. Otherwise returns
-- {wrote, results, failures, lanes woken, timers set, directory changes}. The reply to a batch that
-- wrote is kept, so that join.lua can give it again if it is lost.

if link and tonumber(state[1]) ~= link then
  return redis.error_reply('FENCED this node has lost its lease')
end

local first_sequence, results, failures = sequence, {}, {}
for i, op in ipairs(batch) do
  first_arg, first_key = op[1], op[2]
  local ok, result = pcall(ops[op[3]], unpack(op, 4))
  results[i] = ok and result or false
  if not ok then
    failures[#failures + 1] = {i, type(result) == 'table' and result.err or result}
  end
end

local woken, timers = save_lanes()
save_shares()
save_senders()

local changes = {}
if link and generation > known_generation then
  wrote = true -- so that the node believes only what the replicas have too
  for i, entry in ipairs(call('XRANGE', CHANGES, known_generation + 1, '+')) do
    changes[i] = {tonumber(string.match(entry[1], '^%d+')), cmsgpack.unpack(entry[2][2])}
  end
end

local reply = cmsgpack.pack({wrote, results, failures, woken, timers, changes})
if wrote and link then
  local kept = format('%d ', batch_number) .. reply -- %s would stop at a zero byte
  if sequence > first_sequence then
    call('HSET', STATE, 'reply:' .. node, kept, 'sequence', format('%d', sequence))
  else
    call('HSET', STATE, 'reply:' .. node, kept)
  end
end
return reply
