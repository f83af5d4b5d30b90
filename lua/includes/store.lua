-- Writes one entry without ever promoting a bucket or a leaf: store(entry, value, deadline).
local settings = require('settings')

-- Growing a larger adopted hash table would hold the server for too long. It waits for a repair.
local MOST_GROWN_BY_A_WRITE = 32768

local function staysPlain(entry, short)
  local count = redis.call('HLEN', entry.leaf)
  if count > MOST_GROWN_BY_A_WRITE then
    local known, promoted = pcall(require('hash').isPromoted, entry.leaf)
    return known and promoted
  end
  return short and require('entry').hasRoom(entry, count)
end

return function(entry, value, deadline)
  local bucket, field = entry.bucket, entry.field
  local stored = deadline and require('deadline').wrap(value, deadline) or value
  local short = #field <= settings.maxBytes and #stored <= settings.maxBytes

  if bucket.leaves then
    require('store_grown')(entry, stored, short, deadline)
  elseif not settings.grow then
    require('fixed').store(entry, value, deadline)
  elseif not deadline and staysPlain(entry, short) then
    redis.call('HSET', bucket.name, field, stored)
  else
    require('growth').grow(bucket)
    require('store_grown')(require('entry').find(bucket, field), stored, short, deadline)
  end
end
