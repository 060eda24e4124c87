-- spillable: the ready strips in Redis that begin after the place `front`, and whose entries are
-- after `after` and no later than `last`. Changes nothing.
-- Returns {up to `limit` of each rank, the entry up to which that leaves none out}.

function ops.spillable(id, front, after, last, limit)
  local lane, strips = lane_of(id), {}
  for rank in next_rank, lane do
    local from = format('%s%016d99', rank, after)
    if from < front then from = front end
    local page = call('ZRANGE', lane.ready_key, '(' .. from .. '~', format('(%s%016d~', rank, last),
      'BYLEX', 'LIMIT', 0, limit)
    for i = 1, #page do strips[#strips + 1] = page[i] end
    if #page == limit then last = entry_of(page[limit]) end
  end
  return {strips, last}
end
