-- add_tallies: add to the counts that wait to be sampled.
function ops.add_tallies(counts)
  add_tallies(counts)
end

-- take_tallies: one step of sampling them. Returns {the next cursor, fields and their counts}.
function ops.take_tallies(cursor)
  local page, taken = call('HSCAN', TALLIES, cursor, 'COUNT', STEP), {}
  for i = 1, #page[2], 2 do
    local field = page[2][i]
    if write('HDEL', TALLIES, field) == 1 then taken[#taken + 1] = {field, tonumber(page[2][i + 1])} end
  end
  return {page[1], taken}
end
