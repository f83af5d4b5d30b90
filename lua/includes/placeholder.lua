-- A PLACEHOLDER counts as absent, and stands in the entry of a key that is ordinary for the moment. Only such a key is
-- packed again. It also keeps the key in sight of a scan, which lists the ordinary keys and then the packed ones.
--
-- A key is pinned while a command that cannot run in a script is on its way to it. Nothing packs it then. A key of its
-- own counts the holders of a pin, and the placeholder tells when the pin ends. A server may evict either: without the
-- count the pin lasts until that end, and without the placeholder the key stays ordinary. If both go, and another
-- client writes and packs the key meanwhile, the command finds it absent, as if the key itself had been evicted.
local now = require('now')
local store = require('store')

local Placeholder = {}

-- A later deadline is that of a pinned placeholder: LATEST_DEADLINE less the end of the pin.
local LATEST_UNPINNED = 2 ^ 47

function Placeholder.wasPinned(entry)
  return entry.isPlaceholder and entry.deadline and entry.deadline > LATEST_UNPINNED
end

function Placeholder.isPinned(context, entry)
  return Placeholder.wasPinned(entry) and LATEST_DEADLINE - entry.deadline > now(context)
end

-- The name of the key that counts the holders of the entry's pin.
function Placeholder.counterOf(entry)
  return require('guard').scratch(entry.bucket) .. ':' .. entry.field
end

function Placeholder.put(context, entry, deadline)
  if context.maxEntries == 0 and entry.value then
    -- The listpack limits are not known, but there is room where the value was.
    local stamp = entry.deadline and require('deadline_bytes')(entry.deadline) or ''
    redis.call('HSET', entry.hash, entry.field, stamp .. PLACEHOLDER)
  else
    store(context, entry, PLACEHOLDER, deadline and math.min(deadline, LATEST_UNPINNED))
  end
end

function Placeholder.pin(context, entry, milliseconds)
  store(context, entry, PLACEHOLDER, LATEST_DEADLINE - now(context) - milliseconds)
end

return Placeholder
