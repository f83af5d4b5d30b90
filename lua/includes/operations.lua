-- Every operation on one key, by the letter that names it. Each takes the entry, then
-- `value`, `flags` and `operand` as the client sent them.
--
-- Flags: n = NX, x = XX, > = GT, < = LT, g = reply with the old value, k = keep the deadline,
-- r and a = the operand is a deadline in milliseconds, relative or absolute.
local Entry = require('entry')

local operations = {}

local function has(flags, flag)
  return string.find(flags, flag, 1, true) ~= nil
end

local function deadlineOf(flags, operand)
  if has(flags, 'r') or has(flags, 'a') then
    local Deadline = require('deadline')
    return Deadline.check((has(flags, 'r') and Deadline.now() or 0) + operand)
  end
end

-- A deadline that has passed deletes, as it does for a plain key.
local function put(entry, value, deadline)
  if deadline and deadline <= require('deadline').now() then
    Entry.remove(entry)
  else
    require('store')(entry, value, deadline)
  end
end

local function add(method, entry, amount)
  local sum = require('arithmetic')[method](entry.bucket.name, entry.value or '0', amount)
  require('store')(entry, sum, entry.value and entry.deadline)
  return sum
end

-- GET
function operations.g(entry)
  return entry.value
end

-- EXISTS
function operations.e(entry)
  return entry.value and 1 or 0
end

-- DEL
function operations.d(entry)
  Entry.remove(entry)
  return entry.value and 1 or 0
end

-- GETDEL
function operations.r(entry)
  Entry.remove(entry)
  return entry.value
end

-- PTTL
function operations.t(entry)
  if not entry.value then
    return -2
  end
  return entry.deadline and entry.deadline - require('deadline').now() or -1
end

-- SET
function operations.s(entry, value)
  require('store')(entry, value)
  return 1
end

-- SET with options
function operations.S(entry, value, flags, operand)
  local deadline = deadlineOf(flags, operand)
  local allowed = not has(flags, entry.value and 'n' or 'x')
  if allowed and has(flags, 'k') then
    require('store')(entry, value, entry.value and entry.deadline)
  elseif allowed then
    put(entry, value, deadline)
  end
  if has(flags, 'g') then
    return entry.value
  end
  return allowed and 1
end

-- PEXPIRE, PEXPIREAT, PERSIST and GETEX. No deadline counts as later than any.
function operations.X(entry, _, flags, operand)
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

-- INCRBY
function operations.I(entry, _, _, amount)
  return add('addInteger', entry, amount)
end

-- INCRBYFLOAT
function operations.F(entry, _, _, amount)
  return add('addFloat', entry, amount)
end

-- Whether an entry's deadline is about the operand, 0 standing for none.
function operations.D(entry, _, _, operand)
  return entry.value and require('deadline').isAlike(entry.deadline, operand ~= '0' and operand + 0) and 1 or 0
end

-- Deletes an entry if it still holds this value.
function operations.U(entry, value)
  if entry.value == value then
    Entry.remove(entry)
  end
  return 1
end

-- Copies a plain key in.
function operations.C(entry, value, source, digest)
  return require('import')(entry, value, source, digest, false)
end

-- Moves a plain key in.
function operations.M(entry, value, source, digest)
  return require('import')(entry, value, source, digest, true)
end

return operations
