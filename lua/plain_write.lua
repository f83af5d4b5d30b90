-- Writes ordinary keys.
--
-- KEYS     the keys
-- ARGV[2]  'overwrite' to replace keys of the same type
-- ARGV[3-] a type, a value and a deadline (0 for none) per key
-- Reply    per key: 1 if written, 2 if it already had that value, 0 if it has another value or type and was kept
local Ordinary = require('ordinary')

local function write(key, kind, value, deadline)
  local row, found = Ordinary.typeNamed(kind), redis.call('TYPE', key).ok
  if found ~= 'none' and (found ~= kind or ARGV[2] ~= 'overwrite') then
    return Ordinary.read(key, row) == value and 2 or 0
  elseif row then
    redis.call('UNLINK', key)
  end
  Ordinary.create(key, row, value, deadline > 0 and deadline)
  return 1
end

local ok, reply = pcall(function()
  local outcomes = {}
  for i, key in ipairs(KEYS) do
    outcomes[i] = write(key, ARGV[3 * i], ARGV[3 * i + 1], tonumber(ARGV[3 * i + 2]))
  end
  return outcomes
end)
return ok and reply or require('failure')(reply)
