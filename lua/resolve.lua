-- Ends a conflict between a packed entry and an ordinary key of the same name. Works on a full server.
--
-- KEYS[1]    the entry's bucket
-- ARGV[1]    see includes/clock.lua
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3]    what to keep: 'packed', 'ordinary', or 'both', which adds the fields that the ordinary hash lacks
-- ARGV[4-5]  the entry's field, and the key's name
-- ARGV[6-]   for 'both': the stored value, and the fields and values that it decodes to
-- Reply      1 if there is no conflict afterwards, or 0 if the two cannot be merged
local Ordinary = require('ordinary')

local keep, name = ARGV[3], ARGV[5]

-- A writer without the route has not seen the entry's deadline, so that holds unless the key has its own.
local function merge(entry)
  for at = 7, #ARGV, 2 do
    redis.call('HSETNX', name, ARGV[at], ARGV[at + 1])
  end
  if entry.deadline and redis.call('PTTL', name) == -1 then
    redis.call('PEXPIREAT', name, require('digits')(entry.deadline))
  end
end

local ok, reply = pcall(function()
  local context, entry = require('settings')(2), require('new_entry')(KEYS[1])
  entry.field = ARGV[4]
  require('find')(context, entry, redis.call('MGET', entry.bucket)[1])
  if not Ordinary.conflicts(entry, name) then
    return 1
  elseif keep == 'both' and (redis.call('TYPE', name).ok ~= 'hash' or entry.value ~= ARGV[6] or not ARGV[7]) then
    return 0
  end
  require('guard').passIfFull(context, entry.bucket)
  require('guard').rehearse(context, entry.bucket)
  if keep == 'packed' then
    Ordinary.discard(name, entry.bucket)
    return 1
  elseif keep == 'both' then
    merge(entry)
  end
  require('remove')(context, entry)
  return 1
end)
return ok and reply or require('failure')(reply)
