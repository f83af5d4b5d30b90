-- Deletes buckets. Works on a full server. Keys, arguments and reply: see includes/walk.lua.
--
-- Leaves go from the last to the first and the header shrinks with them, so the bucket
-- is whole after every step, and a write between two steps leaves no orphan.
local Bucket = require('bucket')
local Header = require('header')
local Walk = require('walk')

local LEAVES_AT_ONCE, LEAF_COST = 64, 4

return Walk.run(function(bucket)
  if not bucket.leaves then
    -- HLEN refuses a key of another type, which is not ours to delete.
    if redis.call('HLEN', bucket.name) > 0 then
      redis.call('UNLINK', bucket.name)
    end
    return LEAF_COST
  end

  local left, names = math.max(0, bucket.leaves - LEAVES_AT_ONCE), {}
  for index = left, bucket.leaves - 1 do
    local leaf = Header.leafName(bucket.name, index)
    names[#names + 1] = leaf
    names[#names + 1] = leaf .. '+'
  end
  redis.call('UNLINK', unpack(names))
  if left == 0 then
    redis.call('UNLINK', bucket.name)
    return #names * LEAF_COST
  end
  bucket.leaves = left
  Bucket.save(bucket)
  return #names * LEAF_COST, 0
end)
