-- Describes each Redis key of a namespace. Keys, arguments and reply: see includes/walk.lua.
--
-- The reply's third item has, per key: its kind (bucket, leaf, overflow, or an empty, mixed or other header),
-- its live entries, all its entries, 1 if it is a hash table, and its bytes. The last two are -1 where they are denied.
local Bucket = require('bucket')
local Hash = require('hash')
local Walk = require('walk')
local countLive = require('live')

-- Keys spread evenly, so a bucket counts as empty if this many of its leaves are.
local LEAVES_TO_TRY = 256

local mayAskEncoding, mayAskMemory = true, true

local function describe(kind, key, live, held)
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
  return { kind, live, held, promoted, bytes }
end

return Walk.run(function(context, bucket, position, found)
  if bucket.leaves > 0 and position == 0 then
    local names = Bucket.namesFrom(bucket, math.max(0, bucket.leaves - LEAVES_TO_TRY))
    local isEmpty = redis.call('EXISTS', unpack(names)) == 0
    local kind = isEmpty and 'empty header' or bucket.mixed and 'mixed header' or 'header'
    found[#found + 1] = describe(kind, bucket.bucket, 0, 0)
  end
  local cost = 1
  for _, hash in ipairs(Bucket.hashes(bucket, position)) do
    local live, held = countLive(context, bucket, hash)
    if held > 0 then
      local kind = bucket.leaves == 0 and 'bucket' or string.sub(hash, -1) == '+' and 'overflow' or 'leaf'
      found[#found + 1] = describe(kind, hash, live, held)
    end
    cost = cost + (bucket.deadlines and held or 4)
  end
  return cost, Walk.after(bucket, position)
end)
