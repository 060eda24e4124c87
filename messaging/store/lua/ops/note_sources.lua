-- note_sources: record that topics have fed subscriptions up to now (TOPIC-13).
-- Each is a Source of ops.py.

function ops.note_sources(sources)
  for i = 1, #sources do
    local source = sources[i]
    local lane = lane_of(source.lane)
    if lane.exists or lane.changed then
      write('HSET', lane.sources_key, source.topic_uid, format('%d ', sequence) .. source.topic_name)
    end
  end
end
