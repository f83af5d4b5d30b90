-- Deletes expired entries, and the headers of empty buckets, which have no TTL. Works on a full server.
-- Keys, arguments and reply: see includes/walk.lua.
--
-- ARGV[5]  absent for a full sweep. Each of the others passes over a name that holds anything but a header:
--          'entries' purges only hashes where that pays
--          'headers' purges nothing
--          'upgrade' is like 'headers', and also brings buckets to format 3. It needs the listpack limits, and may
--                    resume inside a bucket only where an 'upgrade' has stopped
-- Reply    its third item has the five counts below
local Bucket = require('bucket')
local Expiry = require('expiry')
local Walk = require('walk')

local PURGED_ENTRIES, DELETED_HEADERS, READ_ENTRIES, MOVED_ENTRIES, SEPARATED_LEAVES = 1, 2, 3, 4, 5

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

local function count(found, what, more)
  found[what] = found[what] + more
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

-- This and `upgradeLeaf` return their cost, and the position of the next leaf to visit, if there is one.
local function purgeLeaf(context, bucket, position, found)
  local cost = 0
  for _, hash in ipairs(Bucket.hashes(bucket, position)) do
    local purged, held = purge(context, bucket, hash)
    count(found, PURGED_ENTRIES, purged)
    cost = cost + held
  end
  count(found, READ_ENTRIES, cost)
  return cost, Walk.after(bucket, position)
end

local function upgradeLeaf(context, bucket, position, found)
  require('guard').passIfFull(context, bucket.bucket)
  if not bucket.mixed then
    Bucket.save(context, bucket)
    return 0
  elseif position > 0 and bucket.version < FORMAT then
    -- The bucket was deleted since the last step, and an older release has filled it again.
    return 0, 0
  end
  local leaf, following = Bucket.namesFrom(bucket, position, position)[1], Walk.after(bucket, position)
  local moved, seen = require('separate')(context, bucket, leaf, not following)
  count(found, MOVED_ENTRIES, moved)
  count(found, SEPARATED_LEAVES, 1)
  return seen, following
end

-- Drops a bucket's last leaves if they are all empty. Returns its cost, and whether it did.
local function dropEmptyLeaves(context, bucket)
  if redis.call('EXISTS', unpack(Bucket.hashes(bucket, bucket.leaves - 1))) > 0 then
    return 0, false
  end
  local going = math.min(bucket.leaves, LEAVES_AT_ONCE)
  local isEmpty = redis.call('EXISTS', unpack(Bucket.namesFrom(bucket, bucket.leaves - going))) == 0
  if isEmpty then
    Bucket.shrink(context, bucket, bucket.leaves - going)
  end
  return going, isEmpty
end

return Walk.run(function(context, bucket, position, found)
  if bucket.leaves == 0 then
    return 1
  end
  for what = #found + 1, SEPARATED_LEAVES do
    found[what] = 0
  end
  local cost, following = 0, nil
  if depth == 'upgrade' and (bucket.mixed or bucket.version < FORMAT) then
    cost, following = upgradeLeaf(context, bucket, position, found)
  elseif bucket.deadlines and (not depth or depth == 'entries') then
    cost, following = purgeLeaf(context, bucket, position, found)
  end
  if following then
    return 1 + cost, following
  end
  local looked, dropped = dropEmptyLeaves(context, bucket)
  count(found, DELETED_HEADERS, bucket.leaves == 0 and 1 or 0)
  return 1 + cost + looked, dropped and bucket.leaves > 0 and bucket.leaves - 1 or nil
end, depth and loadIfGrown)
