-- Operations on a whole bucket. A bucket is described by the same table as an entry: see new_entry.lua.
local leafName = inline('leaf_name')

local Bucket = {}

function Bucket.load(name)
  local bucket = require('new_entry')(name)
  require('read_header')(bucket, redis.call('MGET', name)[1])
  return bucket
end

-- Stores the header, if it has changed.
function Bucket.save(context, bucket)
  local flags = (bucket.overflow and 1 or 0) + (bucket.mixed and 2 or 0)
    + (bucket.timed and 4 or 0) + (bucket.onlyTimed and 8 or 0) + (bucket.coded and 16 or 0)
  local header = struct.pack('>c4BBI4', HEADER_MAGIC, FORMAT, flags, bucket.leaves)
  if header ~= bucket.header then
    redis.call('SET', bucket.bucket, header)
  end
  bucket.header, bucket.version = header, FORMAT
  if bucket.index then
    context.headers[bucket.index + 1] = header
  end
end

-- The hashes that make up one leaf, each listpack before its overflow. A bucket that has not grown counts as one leaf.
function Bucket.hashes(bucket, index)
  if bucket.leaves == 0 then
    return { bucket.bucket }
  end
  local leaf = leafName(bucket.bucket, index, '')
  local hashes = bucket.onlyTimed and {} or { leaf, bucket.overflow and leaf .. '+' or nil }
  if bucket.timed then
    hashes[#hashes + 1] = leaf .. '~'
    hashes[#hashes + 1] = bucket.overflow and leaf .. '~+' or nil
  end
  return hashes
end

-- Every name that the leaves from `first` to `last` can have, whatever the header says.
function Bucket.namesFrom(bucket, first, last)
  local names = {}
  for index = first, last or bucket.leaves - 1 do
    local leaf = leafName(bucket.bucket, index, '')
    for _, ending in ipairs({ '', '+', '~', '~+' }) do
      names[#names + 1] = leaf .. ending
    end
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
