-- Adds to a counter, keeping its deadline. Lua's numbers hold 53 bits, so anything larger, and every
-- fraction, is added by Redis itself on a scratch key. That also gives exactly the plain command's errors.
local function byRedis(command, name, value, amount)
  local Guard = require('guard')
  Guard.rehearse(name)
  local scratch = Guard.scratch(name)
  redis.call('SET', scratch, value)
  local ok, sum = pcall(function()
    redis.call(command, scratch, amount)
    return redis.call('MGET', scratch)[1]
  end)
  redis.call('UNLINK', scratch)
  if not ok then
    error(sum, 0)
  end
  return sum
end

local function isSmall(text)
  return #text <= 15 and (text == '0' or string.find(text, '^%-?[1-9]%d*$'))
end

return function(entry, command, amount)
  local value = entry.value or '0'
  local fitsLua = command == 'INCRBY' and isSmall(value) and isSmall(amount)
  local sum = fitsLua and string.format('%.0f', value + amount) or byRedis(command, entry.bucket.name, value, amount)
  require('store')(entry, sum, entry.value and entry.deadline)
  return sum
end
