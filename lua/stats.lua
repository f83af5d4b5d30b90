-- Describes each Redis key of a namespace. Keys, arguments and reply: see includes/walk.lua.
--
-- The reply's third item has, per key: its kind (bucket, leaf, overflow, or an empty, mixed or other header),
-- its live entries, all its entries, 1 if it is a hash table, its bytes, and how many live entries are placeholders.
-- The fourth and fifth are -1 where they are denied.
local Bucket = require('bucket')
local Hash = require('hash')
local Walk = require('walk')
local countLive = require('live')

-- Keys spread evenly, so a bucket counts as empty if this many of its leaves are.
local LEAVES_TO_TRY = 256

local mayAskEncoding, mayAskMemory = true, true

local function describe(kind, key, live, held, placeholders)
  local promoted, bytes = -1, -1
  if mayAskEncoding then
    local answer
    mayAskEncoding, answer = pcall(Hash.isPromoted, key)
    promoted = not mayAskEncoding and -1 or answer and 1 or 0
  end
  if mayAskMemory then
    local answer = redis.pcall('MEMORY', 'USAGE', key, 'SAMPLES', 512)
    mayAskMemory = type(answer) == 'number'
    bytes = mayAskMemory and answer or -1
  end
  return { kind, live, held, promoted, bytes, placeholders }
end

local function countPlaceholders(context, bucket, hash)
  local count = 0
  for _, stored in ipairs(redis.call('HVALS', hash)) do
    local value = bucket.deadlines and require('unwrap')(context, stored) or stored
    count = count + (value == PLACEHOLDER and 1 or 0)
  end
  return count
end

return Walk.run(function(context, bucket, position, found)
  if bucket.leaves > 0 and position == 0 then
    local names = Bucket.namesFrom(bucket, math.max(0, bucket.leaves - LEAVES_TO_TRY))
    local isEmpty = redis.call('EXISTS', unpack(names)) == 0
    local kind = isEmpty and 'empty header' or bucket.mixed and 'mixed header' or 'header'
    found[#found + 1] = describe(kind, bucket.bucket, 0, 0, 0)
  end
  local cost = 1
  for _, hash in ipairs(Bucket.hashes(bucket, position)) do
    local live, held = countLive(context, bucket, hash)
    if held > 0 then
      local kind = bucket.leaves == 0 and 'bucket' or string.sub(hash, -1) == '+' and 'overflow' or 'leaf'
      local placeholders = context.route and countPlaceholders(context, bucket, hash) or 0
      found[#found + 1] = describe(kind, hash, live, held, placeholders)
    end
    cost = cost + ((bucket.deadlines or context.route) and held or 4)
  end
  return cost, Walk.after(bucket, position)
end)
