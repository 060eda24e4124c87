-- Ends a prepared XA branch. A record stays only if an operator settled it (XA-8).
local function end_branch(xid, record)
  write('HDEL', BRANCH_SENDS, xid)
  if record == '' then write('HDEL', BRANCHES, xid) else write('HSET', BRANCHES, xid, record) end
end
