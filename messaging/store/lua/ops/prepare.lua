-- prepare: store an XA branch, whose sends are the operation's argument, and pass its receipts
-- to `holder`, which no node's death returns (XA-7). Returns "ok", "known" or "not_held".

function ops.prepare(xid, record, receipts, holder)
  if call('HEXISTS', BRANCHES, xid) == 1 then return 'known' end
  for _, receipt in ipairs(receipts) do
    local _, lost = split_held(lane_of(receipt.lane), receipt.holder, receipt.strips)
    if #lost > 0 then return 'not_held' end
  end
  pass_receipts(receipts, holder)
  write('HSET', BRANCHES, xid, record)
  write('HSET', BRANCH_SENDS, xid, ARGV[first_arg + 1])
  return 'ok'
end
