-- settle: delete held tickets, adding them to the count named `outcome`.
-- Returns the tickets that their holders had lost.

function ops.settle(receipts, outcome)
  local all_lost = {}
  for _, receipt in ipairs(receipts) do
    local lane = lane_of(receipt[1])
    local kept, lost = split_held(lane, receipt[2], receipt[3])
    remove_held(lane, kept, outcome)
    for i = 1, #lost do all_lost[#all_lost + 1] = lost[i] end
  end
  return all_lost
end
