-- Prepared XA branches.

local function pass_receipts(receipts, holder)
  for _, receipt in ipairs(receipts) do
    local lane = lane_of(receipt.lane)
    pass_holds(lane, split_held(lane, receipt.holder, receipt.strips), receipt.holder, holder)
  end
end

-- Ends a prepared XA branch. A record stays only if an operator settled it (XA-8).
local function end_branch(xid, record)
  write('HDEL', BRANCH_SENDS, xid)
  if record == '' then write('HDEL', BRANCHES, xid) else write('HSET', BRANCHES, xid, record) end
end
