-- Measures ordinary keys, and can read them.
--
-- KEYS     the keys
-- ARGV[2]  the type that the following arguments are for
-- ARGV[3]  the command that gives the length of such a key, or ''
-- ARGV[4]  the greatest length to read, or 0 to read nothing
-- ARGV[5]  the command that reads such a key, and then its arguments after the key
-- Reply    for each key: its type; its bytes of memory, or 0 where MEMORY is denied; 1 if it has a TTL;
--          its length, if that is needed, or 0; 1 if it is a hash table; and what was read, if anything,
--          followed by 1 if any of its fields has a TTL
local MOST_READ_BYTES = 2 * 1024 * 1024

-- MEMORY USAGE looks at 5 elements by default. In hashes with the same fields, those would always be the same 5.
local ELEMENTS_MEASURED = 64

-- Older servers share one object among all keys that hold the same small integer, and count it for each.
local SHARED_OBJECT_BYTES = 16

local wanted, lengthCommand, longest = ARGV[2], ARGV[3], tonumber(ARGV[4])

local function numberFrom(...)
  return tonumber(redis.pcall(...)) or 0
end

-- Servers with no field TTLs do not know the command.
local function hasFieldTTLs(key, items)
  local fields = {}
  for i = 1, #items, 2 do
    fields[#fields + 1] = items[i]
  end
  local times = redis.pcall('HPTTL', key, 'FIELDS', #fields, unpack(fields))
  return #times > 0 and math.max(unpack(times)) >= 0
end

local function inspect(key)
  local kind = redis.call('TYPE', key).ok
  local memory = numberFrom('MEMORY', 'USAGE', key, 'SAMPLES', ELEMENTS_MEASURED)
  if memory > 0 and numberFrom('OBJECT', 'REFCOUNT', key) > 1 then
    memory = memory - SHARED_OBJECT_BYTES
  end
  local encoding = redis.pcall('OBJECT', 'ENCODING', key)
  local isTable = encoding == 'hashtable' or encoding == 'skiplist'
  local found = { kind, memory, numberFrom('PTTL', key) > 0 and 1 or 0, 0, isTable and 1 or 0 }
  -- Asking for the length counts as a use of the key, which would keep it from being evicted.
  if kind == wanted and lengthCommand ~= '' and (longest > 0 or memory == 0 or isTable) then
    found[4] = numberFrom(lengthCommand, key)
    if longest > 0 and found[4] <= longest and memory <= MOST_READ_BYTES then
      found[6] = redis.call(ARGV[5], key, unpack(ARGV, 6))
      found[7] = kind == 'hash' and hasFieldTTLs(key, found[6]) and 1 or 0
    end
  end
  return found
end

local ok, reply = pcall(function()
  local all = {}
  for i, key in ipairs(KEYS) do
    all[i] = inspect(key)
  end
  return all
end)
return ok and reply or require('failure')(reply)
