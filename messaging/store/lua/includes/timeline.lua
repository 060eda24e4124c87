-- What a batch has done to messages. model/timeline.py describes its record.
--
-- An event is one of:
--   sent, duplicate                   messages arrive, or are dropped for their duplicate id
--   adopted                           a subscription gets them from a topic's history
--   delivered
--   unseen, failed, crashed, orphaned, excused     they go back: see return_held()
--   acknowledged, expired, dead, removed           they leave
--   displaced, replaced               dropped as the oldest, or for a newer value
--   restored
--   dropped                           the lane is deleted with all that it holds
--
-- A record's id in the stream is how many bytes all records so far have had, its own included.
local events -- of this batch; nothing if there are none
local timeline_limit -- on the bytes of records in Redis; 0 if there is no timeline
local timeline_start, timeline_end -- of those

local function sequence_of(strip)
  return tonumber(sub(strip, 2, ENTRY_END)) + sub(strip, ENTRY_END + 1, INDEX_END)
end

local function add_event(what, where, strips, detail)
  if timeline_limit == 0 then return end
  local runs = {0, 0} -- Growing a table costs more than all the rest.
  if #strips == 0 then runs = NONE end
  for i = 1, #strips do runs[2 * i - 1], runs[2 * i] = sequence_of(strips[i]), count_of(strips[i]) end
  local event = {what, where, runs, detail}
  if events then events[#events + 1] = event else events = {event} end
end

-- A history, and what a queue keeps of its consumed messages, hold only copies.
local function has_timeline(lane)
  return lane.kind == 'q' or lane.kind == 's'
end

local function record_event(what, lane, strips, note)
  if #strips > 0 and has_timeline(lane) then add_event(what, lane.id, strips, note or nil) end
end

-- Deletes the records up to and including the one that ends at `offset`.
local function cut_timeline(offset)
  write('XTRIM', TIMELINE, 'MINID', format('%d', offset + 1))
  timeline_start = offset
  write('HSET', STATE, 'timeline_start', format('%d', offset))
end

-- The caller saves `timeline_end`. If no leader keeps up with the records, the oldest make way.
local function save_events()
  local packed = cmsgpack.pack({now_us, events})
  timeline_end = timeline_end + #packed
  write('XADD', TIMELINE, format('%d', timeline_end), 'e', packed)
  if timeline_end - timeline_start > timeline_limit then
    cut_timeline(timeline_end - math.floor(timeline_limit * 3 / 4))
  end
end
