-- Fills in an entry, given its bucket and field, and what MGET gave for the bucket. See new_entry.lua.
local leafOf = inline('leaf_of')
local readHeader = inline('read_header')
local search = inline('search')
local unwrap = inline('unwrap')

return function(context, entry, header)
  readHeader(entry, header)
  local leaf = leafOf(entry.bucket, entry.leaves, entry.field, entry.hint, '')
  local stored, hash = false, false
  if entry.timed then
    stored, hash = search(leaf .. '~', entry.overflow, entry.field)
  end
  entry.leaf = leaf
  if not stored and not entry.onlyTimed then
    stored, hash = search(leaf, entry.overflow, entry.field)
  end
  if type(stored) == 'table' then
    error(stored, 0)
  end

  local value, deadline = stored, false
  if stored and entry.deadlines then
    value, deadline = unwrap(context, stored)
  end
  entry.isPlaceholder = value == PLACEHOLDER
  value = not entry.isPlaceholder and value
  if not value and context.cluster and entry.leaves > 0 then
    require('guard').settled(context, entry.bucket)
  end
  entry.hash, entry.size, entry.value, entry.deadline = stored and hash, stored and #stored or 0, value, deadline
end
