-- note_failure: record that deliveries have failed, which stay held while their consumer backs off.
function ops.note_failure(receipts, note)
  for _, receipt in ipairs(receipts) do
    local lane = lane_of(receipt.lane)
    record_event('failed', lane, (split_held(lane, receipt.holder, receipt.strips)), note)
  end
end
