-- One instant for the whole script, so that no entry expires half-way through a call.
-- Given an empty table, it reads the clock anew.
local clock = inline('clock')

return function(context)
  if not context.now then
    local now, writes = clock(ARGV[1])
    if not now then
      error(writes)
    end
    context.now, context.writes = now, writes
  end
  return context.now
end
