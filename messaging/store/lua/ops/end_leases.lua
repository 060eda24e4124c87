-- end_leases: forget the named leases, whose tickets have been settled or returned.
-- Returns one step's worth of the other leases that have ended.

function ops.end_leases(names)
  write_all('ZREM', LEASES, names)
  return call('ZRANGE', LEASES, '-inf', now_ms, 'BYSCORE', 'LIMIT', 0, STEP)
end
