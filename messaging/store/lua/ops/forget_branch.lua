-- forget_branch: delete the record of an XA branch that an operator has settled (XA-8).

function ops.forget_branch(xid)
  if call('HEXISTS', BRANCH_SENDS, xid) == 0 then write('HDEL', BRANCHES, xid) end
end
