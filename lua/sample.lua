-- Picks stored values at random, and estimates how many entries some buckets hold. Writes nothing.
--
-- KEYS       buckets
-- ARGV[1]    see includes/clock.lua
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3]    how many values to pick from each bucket
-- ARGV[4]    the most bytes in a value that is worth picking
-- ARGV[5]    a random whole number
-- Reply      the estimate, then the values
local Bucket = require('bucket')
local unwrap = require('unwrap')

local MOST_LEAVES, MOST_BYTES = 8, 262144

local picked, bytes = { 0 }, 0

local function pick(context, bucket, hash, count)
  for _, field in ipairs(redis.call('HRANDFIELD', hash, math.ceil(count))) do
    if bytes < MOST_BYTES and redis.call('HSTRLEN', hash, field) <= tonumber(ARGV[4]) then
      local value = redis.call('HGET', hash, field)
      if bucket.deadlines then
        value = unwrap(context, value)
      end
      picked[#picked + 1], bytes = value or nil, bytes + #(value or '')
    end
  end
end

local function sample(context, bucket)
  local leaves = math.max(bucket.leaves, 1)
  local visits = math.min(leaves, MOST_LEAVES)
  local sizes, held = {}, 0
  for visit = 1, visits do
    for _, hash in ipairs(Bucket.hashes(bucket, (ARGV[5] + math.floor(visit * leaves / visits)) % leaves)) do
      sizes[hash] = redis.call('HLEN', hash)
      held = held + sizes[hash]
    end
  end
  picked[1] = picked[1] + held * leaves / visits
  for hash, size in pairs(sizes) do
    if size > 0 then
      pick(context, bucket, hash, ARGV[3] * size / held)
    end
  end
end

require('collect')()
local ok, failure = pcall(function()
  local context = require('settings')(2)
  for _, name in ipairs(KEYS) do
    require('guard').settled(context, name)
    sample(context, Bucket.load(name))
  end
end)
return ok and picked or require('failure')(failure)
