-- Checks writes to a namespace with `grow: false`, which refuses what would make a bucket grow.
local Fixed = {}

local function checkLength(context, field, value)
  local what, size = 'value', #value
  if #field > context.maxBytes then
    what, size = 'key', #field
  end
  if size > context.maxBytes then
    error({ err = PACK_LONG .. ' ' .. what .. ' ' .. size .. ' ' .. context.maxBytes })
  end
end

local function checkCount(context, name, count)
  if count > context.maxEntries then
    error({ err = PACK_FULL .. ' ' .. count .. ' ' .. context.maxEntries .. ' ' .. name })
  end
end

-- `count` is how many entries the bucket has.
function Fixed.check(context, entry, value, deadline, count)
  if deadline then
    error({ err = PACK_FIXED .. ' deadline' })
  end
  checkLength(context, entry.field, value)
  if not entry.hash then
    checkCount(context, entry.leaf, count + 1)
  end
end

-- Checks a run of writes before any is made. Returns the first error that one of them would meet, or false.
-- Their arguments, `width` each, are ARGV[first] to ARGV[last].
function Fixed.refusal(context, first, last, width)
  local counts, seen = {}, {}
  local fits, caught = pcall(function()
    for at = first, last, width do
      local name, field = KEYS[ARGV[at] % PLACES], ARGV[at + 1]
      checkLength(context, field, ARGV[at + 2])
      if not seen[field] and not redis.call('MGET', name)[1] and redis.call('HEXISTS', name, field) == 0 then
        seen[field] = true
        counts[name] = (counts[name] or redis.call('HLEN', name)) + 1
        checkCount(context, name, counts[name])
      end
    end
  end)
  return not fits and require('failure')(caught)
end

return Fixed
