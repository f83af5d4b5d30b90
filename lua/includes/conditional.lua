-- The operations that take a condition, and other rare ones. Each returns what decide.lua does.
local Conditional = {}

-- Whether the entry holds the value that the client expects. A compressed value has several stored forms.
-- `forms` lists those that the client knows, each after its length in four bytes.
-- `other` is the SHA-1 of a stored form that the client has decoded and found to differ, or ''.
-- If neither settles the question, the stored bytes go to the client, which decodes them and asks again.
local function equals(entry, forms, other)
  local tag = string.byte(entry.value) or 0
  local decided, at = tag < DICTIONARY_TAG, 1
  while at <= #forms do
    local length = struct.unpack('>I4', forms, at)
    local form = string.sub(forms, at + 4, at + 3 + length)
    if form == entry.value then
      return true
    end
    -- A model codes a value in only one way, so different bytes from the same model mean a different value.
    decided = decided or (tag == MODEL_TAG and string.sub(form, 1, 4) == string.sub(entry.value, 1, 4))
    at = at + 4 + length
  end
  if not decided and redis.sha1hex(entry.value) ~= other then
    error({ undecided = entry.value })
  end
  return false
end

-- A condition is three arguments from ARGV[at] on: its name, and the two that `equals` takes.
-- For 'STORED', the second is the exact stored bytes.
local function holds(context, entry, at)
  local condition, found = ARGV[at], entry.value
  if condition == 'NX' then
    return not found
  elseif condition == 'XX' then
    return found
  elseif condition == 'IFEQ' then
    return found and equals(entry, ARGV[at + 1], ARGV[at + 2])
  elseif condition == 'IFNE' then
    return not found or not equals(entry, ARGV[at + 1], ARGV[at + 2])
  elseif condition == 'STORED' then
    return found == ARGV[at + 1]
  end
  return condition ~= 'EXPECTED' or context.expected
end

-- Arguments: value, coded value, a condition, unit, time.
local function set(context, entry, at)
  local deadline, passed = require('lifetime')(context, entry, ARGV[at + 5], ARGV[at + 6])
  local change = holds(context, entry, at + 2) and (passed and 'remove' or 'store')
  return change and 1, change, ARGV[at], deadline, ARGV[at + 1]
end

Conditional.setif = set

-- Like setif, and replies with the old value.
function Conditional.getset(context, entry, at)
  return entry.value, select(2, set(context, entry, at))
end

-- Arguments: a condition.
function Conditional.delex(context, entry, at)
  local removes = entry.value and holds(context, entry, at)
  return removes and 1 or 0, removes and 'remove'
end

-- Checks one key of an MSETNX or MSETEX, whose writes follow with the condition 'EXPECTED'.
-- Arguments: 'NX' or 'XX', and 'first' for the call's first key.
function Conditional.expect(context, entry, at)
  context.expected = (ARGV[at + 1] == 'first' or context.expected) and holds(context, entry, at)
  return 1
end

-- Arguments: amount.
local function adding(command)
  return function(context, entry, at)
    local sum = require('arithmetic')(context, entry.bucket, command, entry.value or '0', ARGV[at])
    return sum, 'store', sum, entry.value and entry.deadline
  end
end

Conditional.incrby, Conditional.incrbyfloat = adding('INCRBY'), adding('INCRBYFLOAT')

function Conditional.increx(context, entry, at)
  return require('increx')(context, entry, at)
end

function Conditional.type(_, entry)
  local row = not entry.type and entry.value and require('ordinary').typeOf(entry.value)
  return entry.type or row and row.name or entry.value and 'string' or 'none'
end

return Conditional
