-- note_state: set fields of the store's state, for other nodes to read.

function ops.note_state(fields)
  for name, value in pairs(fields) do write('HSET', STATE, name, value) end
end
