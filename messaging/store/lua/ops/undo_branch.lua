-- undo_branch: drop a prepared branch's sends and pass its receipts to `holder`, for the node to
-- return. With no `holder`, forget an operator-settled branch. Returns "ok" or "no_branch".

function ops.undo_branch(xid, record, receipts, holder)
  if call('HEXISTS', holder and BRANCH_SENDS or BRANCHES, xid) == 0 then return 'no_branch' end
  pass_receipts(receipts, holder)
  end_branch(xid, record)
  return 'ok'
end
