-- Turns buckets and leaves that have become hash tables back into listpacks.
-- Keys, arguments and reply: see includes/walk.lua.
--
-- The reply's third item has two numbers: how many it repaired, and how many it left because buckets may not grow.
local Bucket = require('bucket')
local Expiry = require('expiry')
local Growth = require('growth')
local Guard = require('guard')
local Hash = require('hash')
local Walk = require('walk')

local REPAIRED, LEFT = 1, 2

-- Splitting stops at these bounds. The entries that still do not fit their leaf go to its overflow.
local FEWEST_WORTH_SPLITTING, MOST_LEAVES = 8, 2 ^ 20

-- Redis never turns a hash table back into a listpack, so this deletes the hash and writes it again.
-- It first writes one field unchanged, so that a server which refuses HSET fails before the delete.
local function rewrite(hash, items)
  if #items > 0 then
    redis.call('HSET', hash, items[1], items[2])
  end
  redis.call('UNLINK', hash)
  Hash.each('HSET', hash, items)
end

local function repairUngrown(context, bucket, count)
  Guard.settled(context, bucket.bucket)
  if count <= context.maxEntries then
    local fitting, rest = Growth.partition(context, redis.call('HGETALL', bucket.bucket))
    if #rest == 0 then
      rewrite(bucket.bucket, fitting)
      return REPAIRED
    end
  end
  if not context.grow then
    return LEFT
  end
  Growth.grow(context, bucket)
  return REPAIRED
end

local function repairLeaf(context, bucket, leaf)
  Guard.rehearse(context, bucket.bucket)
  local fitting, rest = Growth.partition(context, redis.call('HGETALL', leaf))
  if #rest > 0 then
    bucket.overflow = true
    Bucket.save(context, bucket)
    redis.call('PERSIST', leaf .. '+')
    Hash.each('HSET', leaf .. '+', rest)
  end
  rewrite(leaf, fitting)
  if bucket.deadlines then
    Expiry.retime(leaf, fitting)
    Expiry.retime(leaf .. '+', (Expiry.purge(context, leaf .. '+')))
  end
end

-- The first of a leaf's listpacks that has become a hash table, and how many entries it has.
local function promotedIn(context, bucket, position)
  for _, hash in ipairs(Bucket.hashes(bucket, position)) do
    local count = (bucket.leaves == 0 or string.sub(hash, -1) ~= '+') and redis.call('HLEN', hash) or 0
    if count > context.maxEntries or (count > 0 and Hash.isPromoted(hash)) then
      return hash, count
    end
  end
end

return Walk.run(function(context, bucket, position, found)
  found[REPAIRED], found[LEFT] = found[REPAIRED] or 0, found[LEFT] or 0
  local hash, count = promotedIn(context, bucket, position)
  if not hash then
    return 2, Walk.after(bucket, position)
  end
  if bucket.leaves == 0 then
    local outcome = repairUngrown(context, bucket, count)
    found[outcome] = found[outcome] + 1
    return count
  end
  if count > math.max(context.maxEntries, FEWEST_WORTH_SPLITTING) and bucket.leaves < MOST_LEAVES then
    Growth.split(context, bucket)
    return count, position
  end
  repairLeaf(context, bucket, hash)
  found[REPAIRED] = found[REPAIRED] + 1
  local twin = promotedIn(context, bucket, position)
  return count, twin and twin ~= hash and position or Walk.after(bucket, position)
end)
