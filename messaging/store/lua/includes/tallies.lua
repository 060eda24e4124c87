-- Counts that wait to be sampled: see model/tallies.py.
--
-- They are statistics, and stay in Lua's memory from call to call. A key would cost each batch
-- another write. So a restart of Redis loses some seconds of them, and nothing else.
local all_tallies = {} -- by registry, since several may have a database each in one Redis
local registry
local TALLIES_KEPT_MS = 600000 -- in case nothing samples them
local STEPS_A_LOG = STEPS_TO_DOUBLE / math.log(2)

-- `kind` is "waiting" or "handling", by lane and then bucket; or "flows".
local function tallies_of(kind)
  local its = all_tallies[registry]
  if not its or its.since_ms < now_ms - TALLIES_KEPT_MS then
    its = {since_ms = now_ms, waiting = {}, handling = {}, flows = {}}
    all_tallies[registry] = its
  end
  return its[kind]
end

local function tally(kind, lane, since_us, count)
  local by_lane, took = tallies_of(kind), (now_us - since_us) / LEAST_US
  local steps = took > 1 and math.log(took) * STEPS_A_LOG or 0
  local buckets, bucket = by_lane[lane.id] or {}, steps - steps % 1
  by_lane[lane.id], buckets[bucket] = buckets, (buckets[bucket] or 0) + count
end
