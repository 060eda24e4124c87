-- settle: delete held tickets, adding them to the count named `outcome`.
-- Returns the tickets that their holders had lost.

function ops.settle(receipts, outcome)
  local lost, n = {}, 1
  while receipts[n] do
    -- Neighbouring receipts of one lane share their commands.
    local id, tickets, holders, count = receipts[n].lane, {}, {}, 0
    while receipts[n] and receipts[n].lane == id do
      local holder, its = receipts[n].holder, receipts[n].tickets
      for i = 1, #its do tickets[count + i], holders[count + i] = its[i], holder end
      n, count = n + 1, count + #its
    end
    local lane = lane_of(id)
    remove_held(lane, (split_held(lane, holders, tickets, lost)), outcome)
  end
  return lost
end
