#!lua flags=allow-oom
-- join: make a new connection the only one on which a node may write.
--
-- Link numbers only rise, so nothing that is still on its way over an old one can apply. A node
-- that has joined before must still be known. Returns the node's last kept reply (see batch.lua), or FENCED.

local state, nodes = KEYS[1], KEYS[2]
local node, link, lease_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local has_joined = ARGV[4] == '1'

local current = tonumber(redis.call('HGET', state, 'link:' .. node))
if (current and current >= link) or (has_joined and not current) then
  return redis.error_reply('FENCED this node has lost its lease')
end
-- A write in every case, which WAIT needs in order to cover a reply that is given again.
redis.call('HSET', state, 'link:' .. node, link)
local time = redis.call('TIME')
redis.call('ZADD', nodes, time[1] * 1000 + math.floor(time[2] / 1000) + lease_ms, node)
return redis.call('HGET', state, 'reply:' .. node) or '0 '
