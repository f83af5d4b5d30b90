-- Under a route, a key is either an ordinary key or packed, and an operation applies where it is.
-- If both exist, the ordinary key wins. A write of the whole key or a delete then removes the packed one too.
local Ordinary = require('ordinary')

local Plain = {}

-- The operations that read the value. The others work on a key of any type, as they do in Redis.
-- A number says where the operation has a condition, which decides it.
local READS_VALUE = {
  get = true,
  mget = true,
  getdel = true,
  getex = true,
  getset = true,
  increx = true,
  setif = 2,
  delex = 0,
}

-- Returns whether the operation reads the value, and whether it takes a key that is no string for absent.
local function readsValue(name, at)
  local reads = READS_VALUE[name]
  local condition = type(reads) == 'number' and ARGV[at + reads]
  local isLenient = name == 'mget' or condition == 'STORED'
  return reads == true or condition == 'IFEQ' or condition == 'IFNE' or isLenient, isLenient
end

-- These need no TTL, which a user who may only write could not read. A call on many keys would then fail half-way.
local IGNORES_TTL = { set = true, mset = true, psetex = true, del = true, expect = true }

local function deadlineOf(context, key, name, at)
  if IGNORES_TTL[name] or (name == 'setif' and ARGV[at + 5] ~= 'KEEPTTL') then
    return false
  end
  -- Redis 6.2 can only tell the time that is left.
  local time = redis.call(redis.REDIS_VERSION_NUM and 'PEXPIRETIME' or 'PTTL', key)
  return time >= 0 and time + (redis.REDIS_VERSION_NUM and 0 or require('now')(context))
end

local function wrongType(name)
  local text = 'WRONGTYPE Operation against a key holding the wrong kind of value'
  return { err = name == 'delex' and 'ERR Key should be of string type if conditions are specified' or text }
end

-- Makes the entry describe the ordinary key. Its value is given in stored form, as a packed one is.
-- Returns the reply instead where Redis's own command does more than an imitation would, or does it quicker.
function Plain.find(context, entry, name, at)
  if name == 'strlen' or name == 'touch' then
    return redis.call(name, entry.plain)
  elseif name == 'incrby' or name == 'incrbyfloat' then
    if context.full then
      error(context.full)
    end
    redis.call(name, entry.plain, ARGV[at])
    context.hasChanged = true
    if not entry.isPlaceholder then
      require('remove')(context, entry)
    end
    return redis.call('GET', entry.plain)
  end
  local value, reads, isLenient = true, readsValue(name, at)
  entry.type = redis.call('TYPE', entry.plain).ok
  if isLenient and entry.type ~= 'string' then
    value = false
  elseif reads and entry.type ~= 'string' then
    error(wrongType(name))
  elseif reads then
    value = redis.call('GET', entry.plain)
    value = (string.byte(value) or 0) >= ESCAPE and string.char(ESCAPE) .. value or value
    entry.size = #value
  end
  entry.packedValue, entry.packedDeadline = entry.value, entry.deadline
  entry.value, entry.deadline = value, deadlineOf(context, entry.plain, name, at)
end

-- Makes the entry follow a change to its ordinary key.
local function updateEntry(context, entry, change, deadline)
  local Placeholder = entry.isPlaceholder and require('placeholder')
  if not Placeholder and change == 'retime' and entry.value and entry.type ~= 'string' then
    -- See Ordinary.conflicts. Both are kept, and expire together.
    require('store')(context, entry, entry.value, deadline and math.min(deadline, LATEST_DEADLINE))
  elseif not Placeholder then
    require('remove')(context, entry)
  elseif Placeholder.isPinned(context, entry) then
    return
  elseif change ~= 'remove' and deadline ~= entry.deadline then
    Placeholder.put(context, entry, deadline)
  elseif change == 'remove' and context.route ~= 'plain' then
    -- A transaction gives the state 'plain' for a key that another of its steps needs, as in DEL and then HSET. The
    -- key is then never absent, and so keeps its placeholder.
    require('remove')(context, entry)
  end
end

-- Makes a change, as decide.lua gives it, to the ordinary key.
function Plain.apply(context, entry, change, value, deadline, name, at)
  local key, text = entry.plain, deadline and require('digits')(deadline)
  local row, bytes = Ordinary.split(change == 'store' and value or '')
  if not entry.value and (name == 'incrby' or name == 'incrbyfloat') then
    redis.call(name, key, ARGV[at])
  elseif change == 'remove' then
    redis.call('UNLINK', key)
  elseif change == 'retime' then
    redis.call(unpack(deadline and { 'PEXPIREAT', key, text } or { 'PERSIST', key }))
  elseif row then
    redis.call('UNLINK', key)
    Ordinary.create(key, row, bytes, deadline)
  else
    local keeps = entry.type and deadline and deadline == entry.deadline
    redis.call('SET', key, bytes, unpack(keeps and { 'KEEPTTL' } or deadline and { 'PXAT', text } or {}))
  end
  if entry.type then
    entry.value, entry.deadline = entry.packedValue, entry.packedDeadline
  end
  updateEntry(context, entry, change, deadline)
end

-- For an entry that is no string. The client checks the type of what 'get' gives, which keeps that operation quick.
function Plain.requireNoString(name, at)
  local reads, isLenient = readsValue(name, at)
  if (reads and not isLenient and name ~= 'get') or name == 'incrby' or name == 'incrbyfloat' then
    error(wrongType(name))
  end
end

return Plain
