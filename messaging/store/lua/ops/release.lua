-- release: put held tickets back in their place, hidden until `due_ms`. See return_held().
-- Returns how many of them their holders had lost.

function ops.release(receipts, why, due_ms, note)
  local all_lost = 0
  for _, receipt in ipairs(receipts) do
    local lane = lane_of(receipt.lane)
    local kept, lost = split_held(lane, receipt.holder, receipt.strips)
    return_held(lane, receipt.holder, kept, why, due_ms, note)
    all_lost = all_lost + #lost
  end
  return all_lost
end
