-- The timeline's volumes, which hold its older records. store/timeline/volumes.py describes them.
-- Each operation's keys are the list of volumes, and the hash of those that are kept in Redis.

local function count_volume(listed, sign)
  local volume = cjson.decode(listed)
  write('HINCRBY', STATE, 'volume_bytes', sign * volume.size)
  write('HINCRBY', STATE, 'volume_memory', sign * (#listed + (volume.in_spool and 0 or volume.size)))
  return volume
end

-- add_volume: list a volume in place of its records, which end at `last`. It is the operation's
-- argument, unless it is in the spool. Returns false if another has taken any of them first.
function ops.add_volume(listed, first, last)
  local volumes = KEYS[first_key + 1]
  local newest = call('ZRANGE', volumes, -1, -1, 'WITHSCORES')[2]
  if newest and tonumber(newest) > first then return false end
  write('ZADD', volumes, format('%d', last), listed)
  local volume = count_volume(listed, 1)
  if not volume.in_spool then write('HSET', KEYS[first_key + 2], volume.name, ARGV[first_arg + 1]) end
  if last > timeline_start then cut_timeline(last) end
  return true
end

-- drop_volumes: unlist volumes, and delete the records in Redis up to `offset`.
function ops.drop_volumes(list, offset)
  for _, listed in ipairs(list) do
    if write('ZREM', KEYS[first_key + 1], listed) == 1 then
      write('HDEL', KEYS[first_key + 2], count_volume(listed, -1).name)
    end
  end
  if offset > timeline_start then cut_timeline(offset) end
end
