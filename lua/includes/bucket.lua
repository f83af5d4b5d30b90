-- Operations on a whole bucket. A bucket is described by the same table as an entry: see new_entry.lua.
local leafName = inline('leaf_name')

local Bucket = {}

function Bucket.load(name)
  local bucket = require('new_entry')(name)
  require('read_header')(bucket, redis.call('MGET', name)[1])
  return bucket
end

function Bucket.save(context, bucket)
  local flags = (bucket.overflow and 1 or 0) + (bucket.deadlines and 2 or 0)
  local header = struct.pack('>c4BBI4', '\255PKH', bucket.version, flags, bucket.leaves)
  redis.call('SET', bucket.bucket, header)
  bucket.header = header
  if bucket.index then
    context.headers[bucket.index + 1] = header
  end
end

-- The hashes that make up one leaf. A bucket that has not grown counts as one leaf.
function Bucket.hashes(bucket, index)
  if bucket.leaves == 0 then
    return { bucket.bucket }
  end
  local leaf = leafName(bucket.bucket, index)
  return { leaf, bucket.overflow and leaf .. '+' or nil }
end

-- The names of the leaves from this one to the last, and of their overflows.
function Bucket.namesFrom(bucket, first)
  local names = {}
  for index = first, bucket.leaves - 1 do
    local leaf = leafName(bucket.bucket, index)
    names[#names + 1] = leaf
    names[#names + 1] = leaf .. '+'
  end
  return names
end

-- Deletes all leaves but the first `left`, and the header too if `left` is 0. Works on a full server.
function Bucket.shrink(context, bucket, left)
  redis.call('UNLINK', unpack(Bucket.namesFrom(bucket, left)))
  bucket.leaves = left
  if left == 0 then
    redis.call('UNLINK', bucket.bucket)
  else
    Bucket.save(context, bucket)
  end
end

return Bucket
