-- hasten: make those of at most STEP tickets that are delayed ready now. Returns how many.

function ops.hasten(id, tickets)
  local lane, delayed = lane_of(id), {}
  for i, due_ms in ipairs(find_waiting(lane, tickets)) do
    if due_ms and due_ms > 0 then delayed[#delayed + 1] = tickets[i] end
  end
  make_waiting_again(lane, (take_waiting(lane, delayed)), 0)
  return #delayed
end
