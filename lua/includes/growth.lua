-- Grows a bucket from one hash into leaves, and splits a leaf. Both write the new hashes, update
-- the header, and only then delete the old entries, so that a failure at any step loses nothing.
local Bucket = require('bucket')
local Expiry = require('expiry')
local Guard = require('guard')
local Hash = require('hash')
local deadlineOf = inline('deadline_of')
local leafIndex = require('leaf_index')

local Growth = {}

-- Sorts field-value pairs into those that a listpack takes beside the `held` that it has, and the rest.
function Growth.partition(context, items, held)
  local fitting, rest, maxBytes, room = {}, {}, context.maxBytes, (context.maxEntries - (held or 0)) * 2
  for i = 1, #items, 2 do
    local field, value = items[i], items[i + 1]
    local into = #field <= maxBytes and #value <= maxBytes and #fitting < room and fitting or rest
    local size = #into
    into[size + 1], into[size + 2] = field, value
  end
  return fitting, rest
end

-- Sorts field-value pairs into those with no deadline and those with one.
function Growth.byKind(items)
  local lasting, timed = {}, {}
  for i = 1, #items, 2 do
    local deadline = deadlineOf(items[i + 1])
    local into = deadline and timed or lasting
    local size = #into
    into[size + 1], into[size + 2] = items[i], items[i + 1]
  end
  return lasting, timed
end

-- Empties a leaf before its first use. An evicted header leaves its leaves behind, and their values must not return.
local function vacate(bucket, index)
  local names = Bucket.namesFrom(bucket, index, index)
  redis.call('UNLINK', unpack(names))
  return names[1]
end

local function fillListpack(context, bucket, leaf, items, mayExpire)
  local fitting, rest = Growth.partition(context, items)
  Hash.each('HSET', leaf, fitting)
  Hash.each('HSET', leaf .. '+', rest)
  bucket.overflow = bucket.overflow or #rest > 0
  if mayExpire then
    Expiry.retime(leaf, fitting)
    Expiry.retime(leaf .. '+', rest)
  end
end

local function fill(context, bucket, index, items)
  local leaf = vacate(bucket, index)
  if not bucket.deadlines then
    return fillListpack(context, bucket, leaf, items, false)
  end
  local lasting, timed = Growth.byKind(items)
  fillListpack(context, bucket, leaf, lasting, false)
  fillListpack(context, bucket, leaf .. '~', timed, true)
  bucket.timed = bucket.timed or #timed > 0
end

local function spread(context, bucket, count)
  local leaves, shares = 1, {}
  while count / leaves > context.crowded * 0.75 do
    leaves = leaves * 2
  end
  for index = 0, leaves - 1 do
    shares[index] = {}
  end
  local items = redis.call('HGETALL', bucket.bucket)
  for i = 1, #items, 2 do
    local share = shares[leafIndex(leaves, items[i], 0)]
    local size = #share
    share[size + 1], share[size + 2] = items[i], items[i + 1]
  end
  for index = 0, leaves - 1 do
    fill(context, bucket, index, shares[index])
  end
  context.rehashed = context.rehashed + count
  return leaves
end

-- A listpack with room left becomes leaf 0 as it is, which costs no hashing. Later writes split it.
local function copyWhole(context, bucket, count)
  if count == 0 or count >= context.maxEntries then
    return false
  end
  local known, promoted = pcall(Hash.isPromoted, bucket.bucket)
  return known and not promoted and redis.pcall('COPY', bucket.bucket, vacate(bucket, 0)) == 1
end

function Growth.grow(context, bucket)
  Guard.rehearse(context, bucket.bucket)
  local count = redis.call('HLEN', bucket.bucket)
  bucket.leaves = copyWhole(context, bucket, count) and 1 or spread(context, bucket, count)
  Bucket.save(context, bucket)
end

-- Adds one leaf. Its entries come from one older leaf, which linear hashing chooses.
function Growth.split(context, bucket)
  if bucket.leaves == MAX_LEAVES then
    return
  end
  Guard.rehearse(context, bucket.bucket)
  local added = bucket.leaves
  local _, bits = math.frexp(added)
  local hashes = Bucket.hashes(bucket, added - 2 ^ (bits - 1))
  local moving, size, gone, staying = {}, 0, {}, {}

  for h, hash in ipairs(hashes) do
    local items = bucket.deadlines and Expiry.purge(context, hash) or redis.call('HGETALL', hash)
    local fields, kept = {}, {}
    for i = 1, #items, 2 do
      local field = items[i]
      if leafIndex(added + 1, field, 0) == added then
        moving[size + 1], moving[size + 2], size = field, items[i + 1], size + 2
        fields[#fields + 1] = field
      elseif bucket.deadlines then
        kept[#kept + 1] = field
        kept[#kept + 1] = items[i + 1]
      end
    end
    gone[h], staying[h] = fields, kept
    context.rehashed = context.rehashed + #items / 2
  end

  fill(context, bucket, added, moving)
  bucket.leaves = added + 1
  Bucket.save(context, bucket)
  for h, hash in ipairs(hashes) do
    Hash.each('HDEL', hash, gone[h])
    Expiry.retime(hash, staying[h])
  end
end

return Growth
