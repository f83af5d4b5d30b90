-- Turns packed entries back into ordinary keys. A coded value moves only if it is still what the client read.
--
-- KEYS       the bucket of each entry
-- ARGV[1]    see includes/clock.lua
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3-]   for each entry: its field, its stored value, the key's name, and the value as it was given
-- Reply      for each entry: 1 if it is no longer packed, 0 if it has changed, 2 if `Ordinary.conflicts` holds
local Ordinary = require('ordinary')

local function restore(context, entry, stored, key, value)
  if Ordinary.conflicts(entry, key) then
    return 2
  elseif entry.value and redis.call('EXISTS', key) == 0 then
    if context.full then
      error(context.full)
    end
    -- A value with no tag needs no decoding, so its latest version can move. That lets a busy counter through.
    if (string.byte(entry.value) or 0) < ESCAPE then
      value = entry.value
    elseif entry.value ~= stored then
      return 0
    end
    Ordinary.create(key, Ordinary.typeOf(entry.value), value, entry.deadline)
  end
  require('remove')(context, entry)
  return 1
end

local ok, reply = pcall(function()
  local context, outcomes = require('settings')(2), {}
  -- A full server can still drop the entries that ordinary keys have replaced.
  require('guard').passIfFull(context, KEYS[1])
  require('guard').rehearse(context, KEYS[1])
  for i, bucket in ipairs(KEYS) do
    local entry, at = require('new_entry')(bucket), 4 * i - 1
    entry.field = ARGV[at]
    require('find')(context, entry, redis.call('MGET', bucket)[1])
    outcomes[i] = restore(context, entry, ARGV[at + 1], ARGV[at + 2], ARGV[at + 3])
  end
  return outcomes
end)
return ok and reply or require('failure')(reply)
