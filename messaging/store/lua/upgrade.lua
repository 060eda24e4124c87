#!lua flags=allow-oom
-- upgrade: one step from format 1 to format 2. Each is whole, and may be repeated by any node.
--
-- With the state's key alone, this begins: nodes of the old release are fenced, and refuse the
-- store from then on. With a lane, it converts some of that. Returns whether there may be more.
-- A step frees about as much memory as it takes.

local state, lanes, blobs, held, holds, large, shares = unpack(KEYS)
local lane, count_fields = ARGV[1], tonumber(ARGV[2])
local call = redis.call

if not lane then
  if call('HGET', state, 'format') ~= '1' then return 0 end
  for _, field in ipairs(call('HKEYS', state)) do
    if field:find('^link:') or field:find('^reply:') then call('HDEL', state, field) end
  end
  call('HSET', state, 'format', 2, 'upgrading', 1)
  return 0
end
if call('HEXISTS', state, 'upgrading') == 0 then return 0 end

-- A lane has more counts.
local counts = call('HGET', lanes, lane)
call('HSET', lanes, lane, counts .. string.rep('\0', 8 * count_fields - #counts))

-- Held tickets were a hash.
local pairs_ = call('HRANDFIELD', held, 1000, 'WITHVALUES')
for i = 1, #pairs_, 2 do
  call('ZADD', holds, 0, pairs_[i] .. '|' .. pairs_[i + 1])
  call('HDEL', held, pairs_[i])
end

-- The whole of a large message was in a stream beside its log, and is now a blob.
local bytes = 0
while bytes < 4 * 1024 * 1024 do
  local entry = call('XRANGE', large, '-', '+', 'COUNT', 1)[1]
  if not entry then
    call('UNLINK', large)
    break
  end
  local id, whole = entry[1]:match('^%d+'), entry[2][2]
  local blob = call('XADD', blobs, '0-*', 'm', whole):sub(3)
  call('HSET', shares, id, (call('HGET', shares, id) or '1') .. ' 0 ' .. blob .. ' ')
  call('HSET', state, 'blob', blob)
  call('XDEL', large, entry[1])
  bytes = bytes + #whole
end
return (#pairs_ > 0 or bytes > 0) and 1 or 0
