-- note_sources: record that topics have fed subscriptions up to now (TOPIC-13).
-- A source is {lane, the topic's uid, its name}.

function ops.note_sources(sources)
  for i = 1, #sources do
    local lane, uid, name = lane_of(sources[i][1]), sources[i][2], sources[i][3]
    if lane.exists or lane.changed then
      write('HSET', lane.sources_key, uid, format('%d ', sequence) .. name)
    end
  end
end
