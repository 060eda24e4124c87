-- recall: a sender's record, as {its last number, its runs of refusals}. With those two given, they
-- replace it first. They may come from other shards.

function ops.recall(name, last, runs)
  load_senders({name})
  local sender = senders[name]
  if last and last >= sender.last then sender.last, sender.runs, sender.changed = last, runs, true end
  -- The record may rest on another node's write that no replica has yet; WAIT covers only writes.
  wrote = wrote or sender.last >= 0
  return {sender.last, sender.runs}
end
