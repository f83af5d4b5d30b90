-- Purges and splits until a new entry fits its leaf, and once if a split is `wanted` anyway.
-- Takes and returns the entry, and the sizes of its leaf and overflow.
local Entry = require('entry')

-- Leaves split in turn, so a full one may be far from its own. After this many
-- the entry goes to the overflow instead. Only tiny limits get that far.
local MOST_SPLITS = 32

return function(entry, short, wanted, count, spilled)
  local bucket = entry.bucket
  if wanted and bucket.deadlines then
    require('guard').rehearse(bucket.name)
    local _, purged = require('expiry').purge(short and entry.leaf or entry.leaf .. '+')
    entry = Entry.find(bucket, entry.field)
    -- A purge that freed little would be repeated by the next write, so that leaf still splits.
    wanted = purged < (count + spilled) / 8
    count, spilled = Entry.measure(entry)
  end
  for _ = 1, MOST_SPLITS do
    if not wanted and (not short or entry.hash or Entry.hasRoom(entry, count)) then
      break
    end
    require('growth').split(bucket)
    entry, wanted = Entry.find(bucket, entry.field), false
    count, spilled = Entry.measure(entry)
  end
  return entry, count, spilled
end
