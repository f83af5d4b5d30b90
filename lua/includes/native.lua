-- The operations that run a command of the application's inside the script. Their arguments are ARGV[at] to ARGV[last].
local Native = {}

-- Lua's numbers are exact below this.
local EXACT = 2 ^ 53

-- What Redis checks before it queues a command in a MULTI. If one of these two fails, the transaction is not applied.
-- Arguments: the command.
function Native.permit(_, at, last)
  local denial = require('denial')(at, last)
  return denial and error(denial) or 1
end

-- Fails on a full server and on a replica.
function Native.room(context)
  if context.full then
    error(context.full)
  elseif context.full == nil then
    redis.call('SET', require('guard').scratch(KEYS[1]), '', 'XX')
    context.full = false
  end
  return 1
end

-- An integer reply of 54 bits or more, as text. A counter is read back, because Lua has rounded it.
local function exactly(number, command, key, field)
  if command == 'hincrby' then
    return redis.call('HGET', key, field)
  elseif command == 'incr' or command == 'incrby' or command == 'decr' or command == 'decrby' then
    return redis.call('GET', key)
  end
  return string.format('%.0f', math.min(number, 2 ^ 63 - 1024))
end

-- Arguments: the version of the protocol for its reply, and the command.
-- Reply: a list of the command's reply, or of nil and the digits of a large integer.
function Native.read(_, at, last)
  redis.setresp(ARGV[at] + 0)
  local reply = redis.pcall(unpack(ARGV, at + 1, last))
  redis.setresp(2)
  if type(reply) == 'number' and math.abs(reply) >= EXACT then
    return { false, exactly(reply, ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]) }
  end
  if type(reply) == 'table' and reply.err then
    -- Redis 6.2 puts the script's name before an error that is not the command's own.
    return require('denial')(at + 1, last) or string.find(reply.err, '^@') and require('failure')(reply) or reply
  end
  return { reply or false }
end

function Native.write(context, at, last)
  if ARGV[last + 1] then
    local Guard = require('guard')
    Guard.noteIfFull(context, Guard.scratch(KEYS[1]), 'XX')
  end
  local reply = Native.read(context, at, last)
  context.hasChanged, context.mayBePlain = true, true
  if ARGV[last + 1] then
    -- The command may have been one on a bucket.
    for i, header in ipairs(redis.call('MGET', unpack(KEYS))) do
      context.headers[i + 1] = header
    end
  end
  return reply
end

-- For a command that a full server refuses.
function Native.store(context, at, last)
  return context.full or Native.write(context, at, last)
end

return Native
