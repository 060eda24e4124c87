-- empty_bin: one step of deleting a bin, or with no `bin` all the trash, for good.
-- Returns how many messages went.

function ops.empty_bin(id, bin)
  return empty_trash(lane_of(id), bin and '[' .. bin .. '|' or '-', bin and '(' .. bin .. '|~' or '+')
end
