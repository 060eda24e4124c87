-- Loans, which spooling/loans.py describes. They are each operation's key. A loan is
-- "<segment> <lane> <something unique> <entry>...", and counts among its segment's parts.

-- due_loans: the first loans that have fallen due. Changes nothing.
function ops.due_loans(limit)
  return call('ZRANGE', KEYS[first_key + 1], '-inf', now_ms, 'BYSCORE', 'LIMIT', 0, limit)
end

-- The node may have looked at a primary that has been replaced since, so its word is not enough.
local function is_outstanding(key, segment, listed)
  local ids = {}
  for id in string.gmatch(listed, '%d+') do ids[#ids + 1] = id end
  for _, field in ipairs(read_all('HMGET', key, ids)) do
    if field and string.match(field, '^%d+ ([^:]*)') == segment then return true end
  end
  return false
end

-- repay: give lent entries the operation's blobs. The loan ends if none is left, or is postponed.
-- Each of `repaid` is {the entry, its pointer}. One that has gone or changed is left alone.
function ops.repay(id, loan, repaid, postponed_ms)
  local key, segment, listed = lane_of(id).shares_key, string.match(loan, '^(%S+) %S+ %S+(.*)$')
  for n, entry in ipairs(repaid) do
    local shares, pointer, rest = string.match(call('HGET', key, entry[1]) or '', '^(%d+) (%S+)(.*)$')
    if pointer == entry[2] then write('HSET', key, entry[1], format('%s %d', shares, use_blob(n)) .. rest) end
  end
  if is_outstanding(key, segment, listed) then
    write('ZADD', KEYS[first_key + 1], 'XX', now_ms + postponed_ms, loan)
  elseif write('ZREM', KEYS[first_key + 1], loan) == 1 then
    count_part(segment, -1)
  end
end
