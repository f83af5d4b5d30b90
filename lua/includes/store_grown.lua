-- Writes one entry into a grown bucket. `short` says that its field and `stored` value fit a listpack.
local Entry = require('entry')
local settings = require('settings')

-- A split copies whole values, so overflows of large ones are kept to a few entries.
local HEAVY_BYTES, HEAVY_ENTRIES = 4096, 4

-- Splits that can wait stop once a script has rehashed this many entries.
local BUDGET = 64 + 2 * #KEYS

local function wantsSplit(entry, size, count, spilled)
  if size > HEAVY_BYTES and (entry.size or 0) <= HEAVY_BYTES and spilled >= HEAVY_ENTRIES then
    return true
  end
  return not entry.hash and count + spilled >= settings.crowded and require('growth').spent < BUDGET
end

return function(entry, stored, short, deadline)
  local bucket = entry.bucket
  if settings.cluster then
    require('guard').settled(bucket.name)
  end
  local count, spilled = Entry.measure(entry)
  local wanted = wantsSplit(entry, #stored, count, spilled)
  if wanted or (short and not entry.hash and not Entry.hasRoom(entry, count)) then
    entry, count, spilled = require('make_room')(entry, short, wanted, count, spilled)
  end

  local spills = not (short and Entry.hasRoom(entry, count))
  local hash = spills and entry.leaf .. '+' or entry.leaf
  -- A flag goes up before the entry that needs it goes in.
  if (spills and not bucket.overflow) or (deadline and not bucket.deadlines) then
    bucket.overflow, bucket.deadlines = bucket.overflow or spills, bucket.deadlines or deadline ~= nil
    require('bucket').save(bucket)
  end

  local moves = entry.hash and entry.hash ~= hash
  if moves then
    require('guard').rehearse(bucket.name)
  end
  redis.call('HSET', hash, entry.field, stored)
  if moves then
    redis.call('HDEL', entry.hash, entry.field)
  end
  if bucket.deadlines then
    require('upkeep')(entry, hash, spills and spilled or count, deadline)
  end
end
