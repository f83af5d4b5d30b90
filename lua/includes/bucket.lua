-- A bucket as a table: its `name`, and if it has grown its `leaves`, `overflow` and `deadlines`.
local Header = require('header')
local leafIndex = require('leaf_index')

local Bucket = {}

-- `header` is what MGET gave for the name: false for a hash and for no key at all.
function Bucket.open(name, header)
  if not header then
    return { name = name }
  end
  local leaves, flags = Header.decode(name, header)
  return { name = name, leaves = leaves, overflow = flags % 2 == 1, deadlines = flags >= 2 }
end

function Bucket.load(name)
  return Bucket.open(name, redis.call('MGET', name)[1])
end

function Bucket.save(bucket)
  Header.write(bucket.name, bucket.leaves, (bucket.overflow and 1 or 0) + (bucket.deadlines and 2 or 0))
end

-- The hashes that make up one leaf. A plain bucket is its own only leaf.
function Bucket.hashes(bucket, index)
  if not bucket.leaves then
    return { bucket.name }
  end
  local leaf = Header.leafName(bucket.name, index)
  return { leaf, bucket.overflow and leaf .. '+' or nil }
end

function Bucket.leafOf(bucket, field)
  if not bucket.leaves then
    return bucket.name
  end
  return Header.leafName(bucket.name, leafIndex(bucket.leaves, field))
end

return Bucket
