-- Finds the listpack limits by trying them, for servers that deny CONFIG.
--
-- KEYS[1]  a scratch name, which is gone again afterwards
-- ARGV     the most fields and the most bytes worth trying
-- Reply    the most fields, and the most bytes in one value, that left a listpack
local Hash = require('hash')

local scratch = KEYS[1]

local function mostFields(ceiling)
  for count = 1, ceiling do
    redis.call('HSET', scratch, string.char(math.floor(count / 256), count % 256), '')
    if Hash.isPromoted(scratch) then
      return count - 1
    end
  end
  return ceiling
end

local function mostBytes(ceiling)
  local low, high = 0, ceiling
  while low < high do
    local size = math.ceil((low + high) / 2)
    redis.call('UNLINK', scratch)
    redis.call('HSET', scratch, '', string.rep('x', size))
    if Hash.isPromoted(scratch) then
      high = size - 1
    else
      low = size
    end
  end
  return low
end

local ok, limits = pcall(function()
  -- A write that a full server refuses, then proof of the right to clean up.
  redis.call('SET', scratch, '', 'XX')
  redis.call('UNLINK', scratch)
  return { mostFields(tonumber(ARGV[1])), mostBytes(tonumber(ARGV[2])) }
end)
redis.pcall('UNLINK', scratch)
return ok and limits or require('failure')(limits)
