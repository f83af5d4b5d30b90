-- Writes a value into an entry that has been found. It never lets Redis turn a bucket or a leaf into a hash table.
local deadlineBytes = inline('deadline_bytes')
local destination = inline('destination')
local takesKind = inline('takes_kind')
local upkeep = inline('upkeep')

return function(context, entry, value, deadline)
  if context.missingManifest then
    require('restore_manifest')(context)
  end
  local field, stamp = entry.field, false
  if deadline then
    stamp = deadlineBytes(deadline)
  end
  local leaf = deadline and entry.timed and entry.leaf .. '~' or entry.leaf
  local hash, stored, isReady, count = destination(
    leaf, entry.leaves, entry.overflow, entry.coded, entry.hash, entry.size,
    field, value, stamp, context.maxEntries, context.maxBytes, context.crowded
  )
  local isFlagged = takesKind(deadline, entry.version, entry.mixed, entry.timed, entry.onlyTimed)
  if not (isReady and isFlagged) then
    local isCoded = (string.byte(value) or 0) >= MODEL_TAG
    hash, count = require('make_room')(context, entry, stored, hash == leaf, deadline, isCoded)
  elseif context.cluster and entry.leaves > 0 then
    require('guard').settled(context, entry.bucket)
  end

  redis.call('HSET', hash, field, stored)
  if entry.hash and entry.hash ~= hash then
    redis.call('HDEL', entry.hash, field)
  end
  if deadline or entry.deadline then
    upkeep(context, entry, hash, count, deadline)
  end
end
