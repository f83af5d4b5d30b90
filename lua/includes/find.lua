-- Fills in an entry, given its bucket and field, and what MGET gave for the bucket. See new_entry.lua.
local leafOf = inline('leaf_of')
local readHeader = inline('read_header')
local unwrap = inline('unwrap')

return function(context, entry, header)
  readHeader(entry, header)
  local hash = leafOf(entry.bucket, entry.leaves, entry.field, entry.hint)
  entry.leaf = hash
  local stored = redis.call('HGET', hash, entry.field)
  if not stored and entry.overflow then
    hash = hash .. '+'
    stored = redis.call('HGET', hash, entry.field)
  end

  local value, deadline = stored, false
  if stored and entry.deadlines then
    value, deadline = unwrap(context, stored)
  end
  if not value and context.cluster and entry.leaves > 0 then
    require('guard').settled(context, entry.bucket)
  end
  entry.hash, entry.size, entry.value, entry.deadline = stored and hash, stored and #stored or 0, value, deadline
end
