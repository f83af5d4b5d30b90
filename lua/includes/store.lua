-- Writes one entry without ever promoting a bucket or a leaf: store(entry, value, deadline).
local Bucket = require('bucket')
local Entry = require('entry')
local settings = require('settings')

-- A split copies whole values, so overflows of large ones are kept to a few entries.
local HEAVY_BYTES, HEAVY_ENTRIES = 4096, 4

-- Splits that can wait stop once a script has rehashed this many entries.
local BUDGET = 64 + 2 * #KEYS

-- Leaves split in turn, so a full one may be far from its own. After this many
-- the entry goes to the overflow instead. Only tiny limits get that far.
local MOST_SPLITS = 32

-- Growing a larger adopted hash table would hold the server for too long. It waits for a repair.
local MOST_GROWN_BY_A_WRITE = 32768

local function hasRoom(entry, count)
  return count < settings.maxEntries or (entry.hash == entry.leaf and count == settings.maxEntries)
end

local function measure(entry)
  local spilled = entry.bucket.overflow and redis.call('HLEN', entry.leaf .. '+') or 0
  return redis.call('HLEN', entry.leaf), spilled
end

local function wantsSplit(entry, size, count, spilled)
  if size > HEAVY_BYTES and (entry.size or 0) <= HEAVY_BYTES and spilled >= HEAVY_ENTRIES then
    return true
  end
  return not entry.hash and count + spilled >= settings.crowded and require('growth').spent < BUDGET
end

-- Returns the entry as it is after any splits, and the sizes of its leaf and overflow.
local function makeRoom(entry, size, short)
  local bucket = entry.bucket
  local count, spilled = measure(entry)
  local wanted = wantsSplit(entry, size, count, spilled)
  if wanted and bucket.deadlines then
    require('guard').rehearse(bucket.name)
    local _, purged = require('expiry').purge(short and entry.leaf or entry.leaf .. '+')
    entry = Entry.find(bucket, entry.field)
    -- A purge that freed little would be repeated by the next write, so that leaf still splits.
    wanted = purged < (count + spilled) / 8
    count, spilled = measure(entry)
  end
  for _ = 1, MOST_SPLITS do
    if not wanted and (not short or entry.hash or hasRoom(entry, count)) then
      break
    end
    require('growth').split(bucket)
    entry, wanted = Entry.find(bucket, entry.field), false
    count, spilled = measure(entry)
  end
  return entry, count, spilled
end

local function keepTime(entry, hash, count, deadline)
  local Expiry = require('expiry')
  Expiry.cover(hash, deadline, count == 0)
  if entry.hash and (entry.hash ~= hash or (deadline and deadline < (entry.deadline or math.huge))) then
    Expiry.release(entry.hash, entry.deadline)
  end
  Expiry.purgeNowAndThen(hash, count)
end

local function storeGrown(entry, stored, short, deadline)
  local Guard, bucket = require('guard'), entry.bucket
  Guard.settled(bucket.name)
  local count, spilled
  entry, count, spilled = makeRoom(entry, #stored, short)

  local spills = not (short and hasRoom(entry, count))
  local hash = spills and entry.leaf .. '+' or entry.leaf
  -- A flag goes up before the entry that needs it goes in.
  if (spills and not bucket.overflow) or (deadline and not bucket.deadlines) then
    bucket.overflow, bucket.deadlines = bucket.overflow or spills, bucket.deadlines or deadline ~= nil
    Bucket.save(bucket)
  end

  local moves = entry.hash and entry.hash ~= hash
  if moves then
    Guard.rehearse(bucket.name)
  end
  redis.call('HSET', hash, entry.field, stored)
  if moves then
    redis.call('HDEL', entry.hash, entry.field)
  end
  if bucket.deadlines then
    keepTime(entry, hash, spills and spilled or count, deadline)
  end
end

local function storeFixed(entry, value, deadline)
  local Fixed = require('fixed')
  if deadline then
    error({ err = 'PACK_FIXED deadline' })
  end
  Fixed.checkLength(entry.field, value)
  if not entry.hash then
    Fixed.checkCount(entry.leaf, redis.call('HLEN', entry.leaf) + 1)
  end
  redis.call('HSET', entry.leaf, entry.field, value)
end

local function staysPlain(entry, short)
  local count = redis.call('HLEN', entry.leaf)
  if count > MOST_GROWN_BY_A_WRITE then
    local known, promoted = pcall(require('hash').isPromoted, entry.leaf)
    return known and promoted
  end
  return short and hasRoom(entry, count)
end

return function(entry, value, deadline)
  local bucket, field = entry.bucket, entry.field
  local stored = deadline and require('deadline').wrap(value, deadline) or value
  local short = #field <= settings.maxBytes and #stored <= settings.maxBytes

  if bucket.leaves then
    storeGrown(entry, stored, short, deadline)
  elseif not settings.grow then
    storeFixed(entry, value, deadline)
  elseif not deadline and staysPlain(entry, short) then
    redis.call('HSET', bucket.name, field, stored)
  else
    require('growth').grow(bucket)
    storeGrown(Entry.find(bucket, field), stored, short, deadline)
  end
end
