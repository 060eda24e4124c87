-- add_flows: add to the counts that wait to be sampled. Writes nothing.
function ops.add_flows(counts)
  local flows = tallies_of('flows')
  for flow, count in pairs(counts) do flows[flow] = (flows[flow] or 0) + count end
end

-- take_tallies: one step of sampling those of all this Redis's shards. Writes nothing.
-- Returns {whether there are more, {kind, lane or flow, bucket, count} for each}.
function ops.take_tallies()
  local taken = {}
  for _, kind in ipairs({'waiting', 'handling', 'flows'}) do
    local its = tallies_of(kind)
    for name, counts in pairs(its) do
      if #taken >= STEP then return {true, taken} end
      for bucket, count in pairs(kind == 'flows' and {counts} or counts) do
        taken[#taken + 1] = {kind, name, bucket, count}
      end
      its[name] = nil
    end
  end
  all_tallies[registry] = nil
  return {false, taken}
end
