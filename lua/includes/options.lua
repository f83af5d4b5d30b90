-- The operations that take conditions and deadlines.
--
-- Flags: n = NX, x = XX, > = GT, < = LT, g = reply with the old value, k = keep the deadline,
-- r and a = the operand is a deadline in milliseconds, relative or absolute.
local find = string.find

local function has(flags, flag)
  return find(flags, flag, 1, true) ~= nil
end

local function deadlineOf(flags, operand)
  local relative = has(flags, 'r')
  if not (relative or has(flags, 'a')) then
    return nil
  end
  local Deadline = require('deadline')
  local deadline = (relative and Deadline.now() or 0) + operand
  if deadline > Deadline.LATEST then
    error({ err = 'PACK_LATE deadline' })
  end
  return deadline
end

-- A deadline that has passed deletes, as it does for a plain key.
local function put(entry, value, deadline)
  if deadline and deadline <= require('deadline').now() then
    require('entry').remove(entry)
  else
    require('store')(entry, value, deadline)
  end
end

local function set(entry, value, flags, operand)
  local deadline = deadlineOf(flags, operand)
  local allowed = not has(flags, entry.value and 'n' or 'x')
  if allowed and not deadline and has(flags, 'k') then
    require('store')(entry, value, entry.value and entry.deadline)
  elseif allowed then
    put(entry, value, deadline)
  end
  if has(flags, 'g') then
    return entry.value
  end
  return allowed and 1
end

-- No deadline counts as later than any.
local function expire(entry, flags, operand)
  if not entry.value then
    return not has(flags, 'g') and 0
  end
  local old, new = entry.deadline, deadlineOf(flags, operand)
  local refused = has(flags, old and 'n' or 'x')
    or (has(flags, '>') and new <= (old or math.huge))
    or (has(flags, '<') and new >= (old or math.huge))
    or not (old or new)
  if not refused then
    put(entry, entry.value, new)
  end
  if has(flags, 'g') then
    return entry.value
  end
  return refused and 0 or 1
end

return { set = set, expire = expire }
