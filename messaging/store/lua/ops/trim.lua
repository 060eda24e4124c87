-- trim: go on dropping a lane's oldest messages, where a send had to stop at the spool.
-- Returns a list with the part that has to come back first, or an empty one.

function ops.trim(limit, newest)
  return describe_parts({drop_oldest(lane_of(limit.lane), limit, newest)})
end
