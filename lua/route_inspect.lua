-- Measures ordinary keys of a route, and finds those that hide a packed entry. Writes nothing.
--
-- KEYS       the bucket of each key
-- ARGV[1]    see includes/clock.lua
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3-]   for each key: its field and its name
-- Reply      two items for each key. First its bytes: 0 if it is gone, and -1 where MEMORY is denied. Then, if it is no
--            string and hides an entry, the stored value of a hash or '' for a string. If it is a string that hides
--            one, 1. Otherwise nil
local Ordinary = require('ordinary')

local function hiddenValue(context, bucket, field)
  local entry = require('new_entry')(bucket)
  entry.field = field
  require('find')(context, entry, redis.call('MGET', bucket)[1])
  return entry.value and (Ordinary.typeOf(entry.value) and entry.value or '')
end

local ok, reply = pcall(function()
  local context, items = require('settings')(2), {}
  for i, bucket in ipairs(KEYS) do
    local field, name = ARGV[2 * i + 1], ARGV[2 * i + 2]
    local kind = redis.call('TYPE', name).ok
    items[2 * i - 1] = kind == 'none' and 0 or tonumber(redis.pcall('MEMORY', 'USAGE', name)) or -1
    local hidden = kind ~= 'none' and hiddenValue(context, bucket, field)
    items[2 * i] = hidden and kind == 'string' and 1 or hidden
  end
  return items
end)
return ok and reply or require('failure')(reply)
