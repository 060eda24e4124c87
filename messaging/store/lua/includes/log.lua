-- Freeing stored messages. A topic message stays until the last lane lets go of it.

local share_changes, share_order, share_is_large, topic_lane = {}, {}, {}, nil

local function change_shares(lane, id, by, is_large)
  topic_lane = lane
  local earlier = share_changes[id]
  if not earlier then
    share_order[#share_order + 1] = id
    share_is_large[id] = is_large
  end
  share_changes[id] = (earlier or 0) + by
end

local function save_shares()
  if not topic_lane then return end
  local stored = read_all('HMGET', SHARES, share_order)
  local shared, unshared, freed, freed_large = {}, {}, {}, {}
  for i = 1, #share_order do
    local id = share_order[i]
    local holders = (tonumber(stored[i]) or 1) + share_changes[id]
    if holders > 1 then
      shared[#shared + 1] = id
      shared[#shared + 1] = format('%d', holders)
    elseif stored[i] then
      unshared[#unshared + 1] = id
    end
    if holders == 0 then
      freed[#freed + 1] = id
      if share_is_large[id] then freed_large[#freed_large + 1] = id end
    end
  end
  write_all('HSET', SHARES, shared)
  write_all('HDEL', SHARES, unshared)
  write_all('XDEL', topic_lane.log_key, freed)
  write_all('XDEL', topic_lane.large_key, freed_large)
end

-- Forgets tickets that are in none of the lane's indexes any more.
local function erase(lane, tickets)
  if lane.marked > 0 then
    for from = 1, #tickets, CHUNK do
      lane.marked = lane.marked
        - write('HDEL', lane.marks_key, unpack(tickets, from, math.min(from + CHUNK - 1, #tickets)))
    end
  end
  local freed, freed_large, own_log = {}, {}, lane.kind == 'q'
  for i = 1, #tickets do
    local id, is_large = sub(tickets[i], 2, 17), size_of(tickets[i]) > LARGE_BYTES
    if own_log then
      freed[i] = id
      if is_large then freed_large[#freed_large + 1] = id end
    else
      change_shares(lane, id, -1, is_large)
    end
  end
  write_all('XDEL', lane.log_key, freed)
  write_all('XDEL', lane.large_key, freed_large)
  lane.changed = true
end
