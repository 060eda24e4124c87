-- settle: delete held tickets, adding them to the count named `outcome`.
-- Returns the tickets that their holders had lost.

function ops.settle(receipts, outcome)
  local lost = {}
  for i = 1, #receipts do
    local lane, holder = lane_of(receipts[i].lane), receipts[i].holder
    remove_held(lane, holder, split_held(lane, holder, receipts[i].strips, lost), outcome)
  end
  return lost
end
