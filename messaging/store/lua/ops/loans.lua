-- Loans, which spooling/loans.py describes. They are each operation's key. A loan is
-- "<segment> <lane> <something unique> <entry>...", and counts among its segment's parts.

-- due_loans: the first loans that have fallen due. Changes nothing.
function ops.due_loans(limit)
  return call('ZRANGE', KEYS[first_key + 1], '-inf', now_ms, 'BYSCORE', 'LIMIT', 0, limit)
end

-- repay: give lent entries the operation's blobs, and end the loan or else postpone it.
-- Each of `repaid` is {the entry, its pointer}. One that has gone or changed is left alone.
function ops.repay(id, loan, repaid, postponed_ms)
  local key = lane_of(id).shares_key
  for n, entry in ipairs(repaid) do
    local shares, pointer, rest = string.match(call('HGET', key, entry[1]) or '', '^(%d+) (%S+)(.*)$')
    if pointer == entry[2] then write('HSET', key, entry[1], format('%s %d', shares, use_blob(n)) .. rest) end
  end
  if postponed_ms > 0 then
    write('ZADD', KEYS[first_key + 1], 'XX', now_ms + postponed_ms, loan)
  elseif write('ZREM', KEYS[first_key + 1], loan) == 1 then
    count_part(string.match(loan, '^%S+'), -1)
  end
end
