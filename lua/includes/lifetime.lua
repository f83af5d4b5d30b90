-- What deadline_for.lua gives for an entry. It reads the clock only if the command names a time.
local deadlineFor = inline('deadline_for')

return function(context, entry, unit, time)
  local now = (unit == 'PX' or unit == 'PXAT') and require('now')(context)
  local deadline, passed = deadlineFor(unit, time, now, entry.value and entry.deadline)
  return deadline, passed
end
