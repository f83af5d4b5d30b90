-- Takes a plain key in, atomically, if it still holds what the client read from it.
--
-- `value` is what to store. `digest` is the SHA-1 of the key's value, or '' if the two are the same.
-- Returns one of these numbers; or the entry's value, if it already has another.
local CHANGED, IMPORTED, PRESENT, TOO_LATE, OTHER_DEADLINE = 0, 1, 2, 3, 4

local KeyDeadline = require('key_deadline')
local store = require('store')

return function(entry, value, source, digest, deleteSource)
  local current = redis.call('MGET', source)[1]
  if not current or (digest == '' and current ~= value) or (digest ~= '' and redis.sha1hex(current) ~= digest) then
    return CHANGED
  end
  if entry.value and entry.value ~= value then
    return entry.value
  end
  local deadline = KeyDeadline.of(source)
  if deadline and deadline > require('deadline').LATEST then
    return TOO_LATE
  elseif not entry.value then
    store(entry, value, deadline)
  elseif not KeyDeadline.isAlike(deadline, entry.deadline) then
    return OTHER_DEADLINE
  end
  if deleteSource then
    redis.call('UNLINK', source)
  end
  return entry.value and PRESENT or IMPORTED
end
