-- Finding, measuring and removing one entry. An entry is a table:
--   bucket, field   what was asked for
--   leaf            the listpack that it belongs in
--   hash, size      where it is stored and in how many bytes, even if it has expired; else nil
--   value           nil if it is absent or has expired
--   deadline        in milliseconds, or nil
local Bucket = require('bucket')
local settings = require('settings')

local Entry = {}

function Entry.find(bucket, field)
  local leaf = Bucket.leafOf(bucket, field)
  local hash, stored = leaf, redis.call('HGET', leaf, field)
  if not stored and bucket.overflow then
    hash = leaf .. '+'
    stored = redis.call('HGET', hash, field)
  end

  local value, deadline = stored or nil, nil
  if stored and bucket.deadlines then
    value, deadline = require('deadline').unwrap(stored)
  end
  if not value and bucket.leaves and settings.cluster then
    require('guard').settled(bucket.name)
  end
  return {
    bucket = bucket,
    field = field,
    leaf = leaf,
    hash = stored and hash or nil,
    size = stored and #stored or nil,
    value = value,
    deadline = deadline,
  }
end

-- The sizes of the entry's leaf and overflow.
function Entry.measure(entry)
  local spilled = entry.bucket.overflow and redis.call('HLEN', entry.leaf .. '+') or 0
  return redis.call('HLEN', entry.leaf), spilled
end

-- Whether its leaf, which has `count` entries, stays within the limit with this one in it.
function Entry.hasRoom(entry, count)
  return count < settings.maxEntries or (entry.hash == entry.leaf and count == settings.maxEntries)
end

-- Needs no free memory. Nothing follows the HDEL in a plain bucket: if that emptied
-- the bucket on a moving slot, the next command would fail after the write.
function Entry.remove(entry)
  if not entry.hash then
    return
  end
  if entry.bucket.leaves and settings.cluster then
    require('guard').settled(entry.bucket.name)
  end
  redis.call('HDEL', entry.hash, entry.field)
  if entry.bucket.deadlines then
    require('expiry').release(entry.hash, entry.deadline)
  end
end

return Entry
