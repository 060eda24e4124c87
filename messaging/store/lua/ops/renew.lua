-- renew: extend this node's lease.
-- Returns {nodes whose leases have ended, the others, flat list of lanes and times to tend before
-- `horizon_ms`}.

function ops.renew(lease_ms, horizon_ms)
  write('ZADD', NODES, now_ms + lease_ms, node)
  return {
    call('ZRANGE', NODES, '-inf', now_ms, 'BYSCORE'),
    call('ZRANGE', NODES, now_ms + 1, '+inf', 'BYSCORE'),
    call('ZRANGE', TIMERS, '-inf', horizon_ms, 'BYSCORE', 'LIMIT', 0, STEP, 'WITHSCORES'),
  }
end
