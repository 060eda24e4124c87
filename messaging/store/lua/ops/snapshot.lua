-- snapshot: the directory as {generation, flat list of names and entries}. Changes nothing.

function ops.snapshot()
  return {generation, call('HGETALL', DIRECTORY)}
end
