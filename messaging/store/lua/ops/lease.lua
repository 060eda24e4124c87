-- lease: pass a held ticket from its holder to a REST lease that ends in `for_ms`, or extend a
-- lease that has not ended. Returns the time when it ends, or false if the ticket was lost.

function ops.lease(id, ticket, holder, lease_holder, for_ms)
  local lane, name = lane_of(id), id .. '|' .. lease_holder .. '|' .. ticket
  if #split_held(lane, holder, {ticket}) == 0 then return false end
  if holder ~= lease_holder then
    pass_holds(lane, {ticket}, holder, lease_holder)
  elseif (tonumber(call('ZSCORE', LEASES, name)) or 0) <= now_ms then
    return false
  end
  write('ZADD', LEASES, now_ms + for_ms, name)
  return now_ms + for_ms
end
