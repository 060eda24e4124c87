-- note_sources: record that topics have fed subscriptions up to now (TOPIC-13).
-- Each is a Source of ops.py. Its note is the last sequence, "!" if the topic drops its oldest
-- messages or else a space, and the name.

function ops.note_sources(sources)
  for i = 1, #sources do
    local source = sources[i]
    local lane = lane_of(source.lane)
    if lane.exists or lane.changed then
      local note = format(source.drops_oldest and '%d!' or '%d ', sequence) .. source.topic_name
      write('HSET', lane.sources_key, source.topic_uid, note)
      if not source.drops_oldest then -- See is_guarded().
        lane.guarded, lane.guarded_bytes, lane.guarded_until = depth_of(lane), lane.bytes, sequence
        lane.changed = true
      end
    end
  end
end
