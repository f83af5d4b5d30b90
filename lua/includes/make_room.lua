-- Prepares a bucket for a write that does not fit as things are: grows, separates, purges or splits it, or sets
-- its flags. `short` says that the field and the `stored` value fit a listpack. The entry is kept up to date.
-- Returns the hash to write to, and how many entries that hash has.
local Guard = require('guard')

-- Growing a hash table with more entries than this would block the server for too long, so that is left to a repair.
local MOST_GROWN_BY_A_WRITE = 32768

-- An overflow with this many entries takes no further value of over HEAVY_BYTES without a split.
local HEAVY_ENTRIES = 4

-- Leaves split in a fixed order, so many others may have to split before the full one does. After this
-- many splits the entry goes to the overflow instead. That happens only with tiny listpack limits.
local MOST_SPLITS = 32

-- A write that is under way: the `context`, the `entry`, the `size` of what is stored, whether that is `short`,
-- the `ending` of the listpack that it belongs in, and what `measure` has found.

-- Finds that listpack, its `count` of entries, and how many have `spilled` into its overflow.
local function measure(write)
  local entry = write.entry
  local leaf = entry.leaves > 0 and entry.leaf .. write.ending or entry.leaf
  write.leaf, write.count = leaf, redis.call('HLEN', leaf)
  write.spilled = entry.overflow and redis.call('HLEN', leaf .. '+') or 0
  write.isNew = entry.hash ~= leaf and entry.hash ~= leaf .. '+'
  write.hasRoom = write.count < write.context.maxEntries or entry.hash == leaf
end

local function findAgain(write)
  require('find')(write.context, write.entry, redis.call('MGET', write.entry.bucket)[1])
  measure(write)
end

local function staysUngrown(write)
  if write.count > MOST_GROWN_BY_A_WRITE then
    local known, promoted = pcall(require('hash').isPromoted, write.leaf)
    return known and promoted
  end
  return write.short and write.hasRoom
end

-- A leaf splits when it or its overflow is crowded, or when that has several entries and gets a large value. To keep
-- a script short, a crowded leaf waits once the script has rehashed 64 entries plus two or so per key.
local function wantsSplit(write)
  local context = write.context
  if write.size > HEAVY_BYTES and write.entry.size <= HEAVY_BYTES and write.spilled >= HEAVY_ENTRIES then
    return true
  end
  local isCrowded = write.count + write.spilled >= context.crowded or write.spilled >= CROWDED_OVERFLOW
  return write.isNew and isCrowded and context.rehashed < 64 + #ARGV / 3
end

local function purgeAndSplit(write)
  local context, entry = write.context, write.entry
  local wanted = wantsSplit(write)
  if wanted and write.ending ~= '' then
    Guard.rehearse(context, entry.bucket)
    local _, purged = require('expiry').purge(context, write.short and write.leaf or write.leaf .. '+')
    -- A purge that freed little would be repeated by the next write, so that leaf still splits.
    wanted = purged < (write.count + write.spilled) / 8
    findAgain(write)
  end
  for _ = 1, MOST_SPLITS do
    if not wanted and (not write.short or not write.isNew or write.hasRoom) then
      break
    end
    require('growth').split(context, entry)
    wanted = false
    findAgain(write)
  end
end

return function(context, entry, stored, short, deadline, isCoded)
  local write = { context = context, entry = entry, size = #stored, short = short, ending = deadline and '~' or '' }
  if entry.mixed then
    require('separate')(context, entry, entry.leaf, entry.leaves == 1)
    findAgain(write)
  else
    measure(write)
  end
  if entry.leaves == 0 then
    if not context.grow then
      require('fixed').check(context, entry, stored, deadline, write.count)
      return entry.leaf, write.count
    elseif not deadline and not isCoded and staysUngrown(write) then
      return entry.leaf, write.count
    end
    entry.onlyTimed = deadline and write.count == 0
    require('growth').grow(context, entry)
    findAgain(write)
  end
  Guard.settled(context, entry.bucket)
  purgeAndSplit(write)

  -- The header changes before the entry that needs it goes in.
  local spills = not (short and write.hasRoom)
  entry.overflow, entry.coded = entry.overflow or spills, entry.coded or isCoded
  entry.timed, entry.onlyTimed = entry.timed or write.ending ~= '', entry.onlyTimed and deadline
  require('bucket').save(context, entry)

  local hash = spills and write.leaf .. '+' or write.leaf
  if entry.hash and entry.hash ~= hash then
    Guard.rehearse(context, entry.bucket)
  end
  return hash, spills and write.spilled or write.count
end
