-- Under a route, a key is either an ordinary key or packed, and an operation applies where it is.
-- If both exist the ordinary key wins, and the next change removes the packed one.
local Plain = {}

local ESCAPE, FIRST_CODED = 248, 249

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

local function readsValue(name, at)
  local reads = READS_VALUE[name]
  local condition = type(reads) == 'number' and ARGV[at + reads]
  return reads == true or condition == 'IFEQ' or condition == 'IFNE' or condition == 'STORED'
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
  local value = true
  entry.type = redis.call('TYPE', entry.plain).ok
  if name == 'mget' and entry.type ~= 'string' then
    value = false
  elseif readsValue(name, at) then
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
  if not entry.value and (name == 'incrby' or name == 'incrbyfloat') then
    redis.call(name, key, ARGV[at])
  elseif change == 'remove' then
    redis.call('UNLINK', key)
  elseif change == 'retime' then
    redis.call(unpack(deadline and { 'PEXPIREAT', key, text } or { 'PERSIST', key }))
  else
    value = string.byte(value) == ESCAPE and string.sub(value, 2) or value
    local keeps = entry.type and deadline == entry.deadline
    redis.call('SET', key, value, unpack(keeps and { 'KEEPTTL' } or deadline and { 'PXAT', text } or {}))
  end
  if entry.type then
    entry.deadline = entry.packedDeadline
  end
  require('remove')(context, entry)
end

-- Makes an ordinary key of a packed entry, which changes nothing that a client can see. A script cannot decode, so
-- it stops at a coded value, and the client sends three arguments: that value's SHA-1, what it decodes to, and 'lost'
-- if it counts as evicted instead.
function Plain.unpack(context, entry, at)
  local value = entry.value and redis.call('EXISTS', entry.plain) == 0 and entry.value
  local tag = value and string.byte(value) or 0
  if tag >= FIRST_CODED and redis.sha1hex(value) ~= ARGV[at] then
    error({ undecided = value })
  elseif tag >= FIRST_CODED then
    value = ARGV[at + 2] == '' and ARGV[at + 1]
  elseif tag == ESCAPE then
    value = string.sub(value, 2)
  end
  if value then
    require('guard').passIfFull(context, entry.bucket)
    local lifetime = entry.deadline and { 'PXAT', require('digits')(entry.deadline) } or {}
    redis.call('SET', entry.plain, value, unpack(lifetime))
    context.mayBePlain = true
  elseif entry.hash then
    require('guard').noteIfFull(context, entry.hash, 'NX')
  end
  require('remove')(context, entry)
  return 1
end

return Plain
