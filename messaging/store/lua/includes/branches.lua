-- Prepared XA branches. A change is a BranchChange of ops.py.

-- Returns the reason why a change cannot be made, if any.
local function check_branch(change)
  if change.argument then return call('HEXISTS', BRANCHES, change.xid) == 1 and 'known_branch' end
  return call('HEXISTS', BRANCH_SENDS, change.xid) == 0 and 'no_branch'
end

-- After a branch's end, a record stays only if an operator settled it (XA-8).
local function change_branch(change)
  local xid, record = change.xid, change.record
  if change.argument then
    write('HSET', BRANCH_SENDS, xid, ARGV[first_arg + change.argument])
  else
    write('HDEL', BRANCH_SENDS, xid)
  end
  if record == '' then write('HDEL', BRANCHES, xid) else write('HSET', BRANCHES, xid, record) end
end
