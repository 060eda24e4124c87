-- undo_branch: drop a prepared branch's sends and pass its receipts to `holder`, for the node to
-- return. With no `holder`, forget an operator-settled branch. Returns "ok" or "no_branch".

function ops.undo_branch(xid, record, receipts, holder)
  if call('HEXISTS', holder and BRANCH_SENDS or BRANCHES, xid) == 0 then return 'no_branch' end
  for _, receipt in ipairs(receipts) do
    local lane = lane_of(receipt.lane)
    set_holder(lane, holder, (split_held(lane, receipt.holder, receipt.tickets)))
  end
  end_branch(xid, record)
  return 'ok'
end
