-- forget_senders: delete the named senders' records; with a `cursor`, also one step's worth of
-- records last written before `before_ms`, but for the keys of `kept`. Returns the next cursor, "0" at the end.

function ops.forget_senders(names, cursor, before_ms, kept)
  local page = cursor and call('HSCAN', SENDERS, cursor, 'COUNT', STEP) or {'0', {}}
  for i = 1, #page[2], 2 do
    if struct.unpack(SENDER, page[2][i + 1]) < before_ms and not kept[page[2][i]] then
      names[#names + 1] = page[2][i]
    end
  end
  write_all('HDEL', SENDERS, names)
  return page[1]
end
