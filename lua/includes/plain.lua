-- Under a route, a key is either an ordinary key or packed, and an operation applies where it is.
-- If both exist the ordinary key wins, and the next change removes the packed one.
--
-- A PLACEHOLDER counts as absent, and stays in the entry of a hash that is unpacked. A scan lists the ordinary keys
-- and then the packed ones, and would otherwise miss a hash that goes back and forth between them.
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

local function wrongType(name)
  local text = 'WRONGTYPE Operation against a key holding the wrong kind of value'
  return { err = name == 'delex' and 'ERR Key should be of string type if conditions are specified' or text }
end

-- The row of types.lua for a stored value, and its bytes. These are false if they are coded.
local function split(stored)
  local row = Ordinary.typeOf(stored)
  local rest = row and string.sub(stored, 2) or stored
  local tag = string.byte(rest) or 0
  return row, tag <= ESCAPE and (tag == ESCAPE and string.sub(rest, 2) or rest)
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
    require('remove')(context, entry)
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
  -- Redis 6.2 can only tell the time that is left.
  local time = redis.call(redis.REDIS_VERSION_NUM and 'PEXPIRETIME' or 'PTTL', entry.plain)
  entry.packedDeadline = entry.deadline
  entry.value, entry.deadline = value, time >= 0 and time + (redis.REDIS_VERSION_NUM and 0 or require('now')(context))
end

-- Makes a change, as decide.lua gives it, to the ordinary key.
function Plain.apply(context, entry, change, value, deadline, name, at)
  local key, text = entry.plain, deadline and require('digits')(deadline)
  local row, bytes = split(change == 'store' and value or '')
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
    local keeps = entry.type and deadline == entry.deadline
    redis.call('SET', key, bytes, unpack(keeps and { 'KEEPTTL' } or deadline and { 'PXAT', text } or {}))
  end
  if entry.type then
    entry.deadline = entry.packedDeadline
  end
  if entry.isPlaceholder and change == 'retime' then
    require('store')(context, entry, PLACEHOLDER, deadline and math.min(deadline, LATEST_DEADLINE))
  elseif not (entry.isPlaceholder and context.route == 'plain') then
    -- A transaction gives that state for a key that another of its steps needs, as in DEL and then HSET. The hash
    -- is then never absent, and so keeps its placeholder.
    require('remove')(context, entry)
  end
end

-- For an entry that is no string. The client checks the type of what 'get' gives, which keeps that operation quick.
function Plain.requireNoString(name, at)
  local reads, isLenient = readsValue(name, at)
  if (reads and not isLenient and name ~= 'get') or name == 'incrby' or name == 'incrbyfloat' then
    error(wrongType(name))
  end
end

-- Makes an ordinary key of a packed entry, which changes nothing that a client can see. A script cannot decode, so
-- it stops at a coded value. The client then sends that value's SHA-1, and what it decodes to, or '' if it counts as
-- evicted. A third argument keeps the key from being packed again until `unpin`, or for that many milliseconds.
function Plain.unpack(context, entry, at)
  local row, bytes
  if entry.value and redis.call('EXISTS', entry.plain) == 0 then
    row, bytes = split(entry.value)
    if not bytes and redis.sha1hex(entry.value) ~= ARGV[at] then
      error({ undecided = entry.value })
    end
    bytes = bytes or (ARGV[at + 1] ~= '' and ARGV[at + 1])
  end
  local pin = ARGV[at + 2] ~= '' and Ordinary.pinOf(entry)
  if entry.hash or pin then
    require('guard').passIfFull(context, entry.bucket)
  end
  -- A replica refuses the pin, and has nothing to fear.
  if pin and type(redis.pcall('INCR', pin)) == 'number' and redis.call('PTTL', pin) < ARGV[at + 2] + 0 then
    redis.call('PEXPIRE', pin, ARGV[at + 2])
  end
  if bytes then
    Ordinary.create(entry.plain, row, bytes, entry.deadline)
    context.mayBePlain = true
  end
  if bytes and row then
    require('store')(context, entry, PLACEHOLDER, entry.deadline)
  elseif not entry.isPlaceholder then
    require('remove')(context, entry)
  end
  return 1
end

function Plain.unpin(context, entry)
  local pin = Ordinary.pinOf(entry)
  local holders = tonumber(redis.call('GET', pin))
  if holders then
    require('guard').passIfFull(context, entry.bucket)
    redis.call(holders > 1 and 'DECR' or 'UNLINK', pin)
  end
  return 1
end

return Plain
