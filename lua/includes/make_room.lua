-- Prepares a bucket for a write that does not fit as things are: grows it, purges it, splits it, or sets its flags.
-- `short` says that the field and the `stored` value fit a listpack. The entry is kept up to date.
-- Returns the hash to write to, and how many entries that hash has.
local Guard = require('guard')

-- Growing a hash table with more entries than this would block the server for too long, so that is left to a repair.
local MOST_GROWN_BY_A_WRITE = 32768

local HEAVY_BYTES, HEAVY_ENTRIES = 4096, 4

-- Leaves split in a fixed order, so many others may have to split before the full one does. After this
-- many splits the entry goes to the overflow instead. That happens only with tiny listpack limits.
local MOST_SPLITS = 32

local function hasRoom(context, entry, count)
  return count < context.maxEntries or entry.hash == entry.leaf
end

local function measure(entry)
  return redis.call('HLEN', entry.leaf), entry.overflow and redis.call('HLEN', entry.leaf .. '+') or 0
end

local function findAgain(context, entry)
  require('find')(context, entry, redis.call('MGET', entry.bucket)[1])
  return measure(entry)
end

local function staysUngrown(context, entry, short, count)
  if count > MOST_GROWN_BY_A_WRITE then
    local known, promoted = pcall(require('hash').isPromoted, entry.leaf)
    return known and promoted
  end
  return short and hasRoom(context, entry, count)
end

-- A leaf splits when it is crowded, or when its overflow has several entries and gets a large value. To
-- keep a script short, a crowded leaf waits once the script has rehashed 64 entries plus two or so per key.
local function wantsSplit(context, entry, size, count, spilled)
  if size > HEAVY_BYTES and entry.size <= HEAVY_BYTES and spilled >= HEAVY_ENTRIES then
    return true
  end
  return not entry.hash and count + spilled >= context.crowded and context.rehashed < 64 + #ARGV / 3
end

local function purgeAndSplit(context, entry, size, short, count, spilled)
  local wanted = wantsSplit(context, entry, size, count, spilled)
  if wanted and entry.deadlines then
    Guard.rehearse(context, entry.bucket)
    local _, purged = require('expiry').purge(context, short and entry.leaf or entry.leaf .. '+')
    -- A purge that freed little would be repeated by the next write, so that leaf still splits.
    wanted = purged < (count + spilled) / 8
    count, spilled = findAgain(context, entry)
  end
  for _ = 1, MOST_SPLITS do
    if not wanted and (not short or entry.hash or hasRoom(context, entry, count)) then
      break
    end
    require('growth').split(context, entry)
    wanted, count, spilled = false, findAgain(context, entry)
  end
  return count, spilled
end

return function(context, entry, stored, short, deadline, version)
  local count, spilled = measure(entry)
  if entry.leaves == 0 then
    if not context.grow then
      require('fixed').check(context, entry, stored, deadline, count)
      return entry.leaf, count
    elseif not deadline and version == 1 and staysUngrown(context, entry, short, count) then
      return entry.leaf, count
    end
    require('growth').grow(context, entry)
    count, spilled = findAgain(context, entry)
  end
  Guard.settled(context, entry.bucket)
  count, spilled = purgeAndSplit(context, entry, #stored, short, count, spilled)

  local spills = not (short and hasRoom(context, entry, count))
  local hash = spills and entry.leaf .. '+' or entry.leaf
  -- The header changes before the entry that needs it goes in.
  if (spills and not entry.overflow) or (deadline and not entry.deadlines) or version > entry.version then
    entry.overflow, entry.deadlines = entry.overflow or spills, entry.deadlines or deadline ~= false
    entry.version = math.max(entry.version, version)
    require('bucket').save(context, entry)
  end
  if entry.hash and entry.hash ~= hash then
    Guard.rehearse(context, entry.bucket)
  end
  return hash, spills and spilled or count
end
