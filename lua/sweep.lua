-- Deletes expired entries, and the headers of empty buckets, which have no TTL. Works on a full server.
-- Keys, arguments and reply: see includes/walk.lua.
--
-- ARGV[5]  absent for a full sweep. In the background it is 'entries', which purges only hashes where that pays, or
--          'headers', which reads no hash. Both pass over a name that holds anything but a header
-- Reply    its third item has how many entries were deleted, how many headers, and how many entries were read
local Bucket = require('bucket')
local Expiry = require('expiry')
local Walk = require('walk')

local LEAVES_AT_ONCE = 512

-- In the background, a hash is purged once this share of its entries has expired.
local WORTH_PURGING = 0.2

local depth = ARGV[5]

-- MGET would count as a use of a bucket that has not grown, and so delay its eviction. TYPE does not.
local function loadIfGrown(name)
  if redis.call('TYPE', name).ok == 'string' then
    local ours, bucket = pcall(Bucket.load, name)
    if ours then
      return bucket
    end
  end
  return require('new_entry')(name)
end

-- Returns how many entries it deleted, and how many the hash had.
local function purge(context, bucket, hash)
  if depth then
    local live, held = require('live')(context, bucket, hash)
    if held == 0 or held - live < held * WORTH_PURGING then
      return 0, held
    end
  end
  local items, purged = Expiry.purge(context, hash)
  Expiry.retime(hash, items)
  return purged, #items / 2 + purged
end

-- Drops a bucket's last leaves if they are all empty. Returns its cost, and whether it did.
local function dropEmptyLeaves(context, bucket)
  if redis.call('EXISTS', unpack(Bucket.hashes(bucket, bucket.leaves - 1))) > 0 then
    return 0, false
  end
  local count = math.min(bucket.leaves, LEAVES_AT_ONCE)
  local isEmpty = redis.call('EXISTS', unpack(Bucket.namesFrom(bucket, bucket.leaves - count))) == 0
  if isEmpty then
    Bucket.shrink(context, bucket, bucket.leaves - count)
  end
  return count, isEmpty
end

return Walk.run(function(context, bucket, position, found)
  if bucket.leaves == 0 then
    return 1
  end
  found[1], found[2], found[3] = found[1] or 0, found[2] or 0, found[3] or 0
  local cost = 1
  if bucket.deadlines and depth ~= 'headers' then
    for _, hash in ipairs(Bucket.hashes(bucket, position)) do
      local purged, held = purge(context, bucket, hash)
      found[1], found[3], cost = found[1] + purged, found[3] + held, cost + held
    end
    local following = Walk.after(bucket, position)
    if following then
      return cost, following
    end
  end
  local looked, dropped = dropEmptyLeaves(context, bucket)
  if bucket.leaves == 0 then
    found[2] = found[2] + 1
  end
  return cost + looked, dropped and bucket.leaves > 0 and bucket.leaves - 1 or nil
end, depth and loadIfGrown)
