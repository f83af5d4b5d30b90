-- Writes to a namespace with `grow: false`, which refuses what would make a bucket grow.
local settings = require('settings')

local Fixed = {}

local function checkLength(field, value)
  local what, size = 'value', #value
  if #field > settings.maxBytes then
    what, size = 'key', #field
  end
  if size > settings.maxBytes then
    error({ err = 'PACK_LONG ' .. what .. ' ' .. size .. ' ' .. settings.maxBytes })
  end
end

local function checkCount(name, count)
  if count > settings.maxEntries then
    error({ err = 'PACK_FULL ' .. count .. ' ' .. settings.maxEntries .. ' ' .. name })
  end
end

function Fixed.store(entry, value, deadline)
  if deadline then
    error({ err = 'PACK_FIXED deadline' })
  end
  checkLength(entry.field, value)
  if not entry.hash then
    checkCount(entry.leaf, redis.call('HLEN', entry.leaf) + 1)
  end
  redis.call('HSET', entry.leaf, entry.field, value)
end

-- Checks a run of plain writes, one per name, before the first is made.
-- Their fields and values alternate in `items` from `first` on.
function Fixed.checkAll(names, items, first)
  local counts, seen = {}, {}
  for i, name in ipairs(names) do
    local field = items[first + 2 * i - 2]
    checkLength(field, items[first + 2 * i - 1])
    if not seen[field] and not redis.call('MGET', name)[1] and redis.call('HEXISTS', name, field) == 0 then
      seen[field] = true
      counts[name] = (counts[name] or redis.call('HLEN', name)) + 1
      checkCount(name, counts[name])
    end
  end
end

return Fixed
