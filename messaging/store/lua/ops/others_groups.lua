-- others_groups: those of the tickets that the consumer may not take, because their groups are
-- another's. Changes nothing.

function ops.others_groups(id, consumer, tickets)
  local lane, owners, found = lane_of(id), {}, {}
  for _, ticket in ipairs(tickets) do
    local _, group = extras_of(ticket)
    if owners[group] == nil then owners[group] = call('HGET', lane.groups_key, group) end
    if not may_take(owners[group], consumer, ticket) then found[#found + 1] = ticket end
  end
  return found
end
