-- snapshot: the shard's part of the directory. Changes nothing.
-- Returns {its generation, flat list of names and entries, the home generation that sends need}.

function ops.snapshot()
  return {generation, call('HGETALL', DIRECTORY), routes_changed}
end
