-- oldest: for each lane, the ready ticket that has waited longest, or false. Changes nothing.

function ops.oldest(ids)
  local tickets = {}
  for i, id in ipairs(ids) do tickets[i] = oldest_ready(lane_of(id)) end
  return tickets
end
