-- nothing: for the sake of what every reply brings.

function ops.nothing() end

-- confirm: count as a write, so that the node waits until the replicas have all that it has seen.
function ops.confirm()
  wrote = true
end
