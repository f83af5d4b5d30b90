-- Writes a value into an entry that has been found. It never lets Redis turn a bucket or a leaf into a hash table.
local deadlineBytes = inline('deadline_bytes')
local destination = inline('destination')
local upkeep = inline('upkeep')

local FIRST_OF_FORMAT_2 = 251

return function(context, entry, value, deadline)
  if context.missingManifest then
    require('restore_manifest')(context)
  end
  local field, stamp = entry.field, false
  if deadline then
    stamp = deadlineBytes(deadline)
  end
  local hash, stored, isReady, count = destination(
    entry.leaf, entry.leaves, entry.version, entry.overflow, entry.deadlines, entry.hash, entry.size,
    field, value, stamp, context.maxEntries, context.maxBytes, context.crowded
  )
  if not isReady then
    local version = (string.byte(value) or 0) >= FIRST_OF_FORMAT_2 and 2 or 1
    hash, count = require('make_room')(context, entry, stored, hash == entry.leaf, deadline, version)
  elseif context.cluster and entry.leaves > 0 then
    require('guard').settled(context, entry.bucket)
  end

  redis.call('HSET', hash, field, stored)
  if entry.hash and entry.hash ~= hash then
    redis.call('HDEL', entry.hash, field)
  end
  if entry.deadlines then
    upkeep(context, entry, hash, count, deadline)
  end
end
