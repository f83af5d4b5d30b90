-- Reads a manifest, or replaces it if it is still what the client last saw.
--
-- KEYS[1]  the manifest
-- ARGV     nothing, to read; or the text expected ('' for none) and the text to store
-- Reply    the manifest afterwards, or nil
local stored = redis.call('MGET', KEYS[1])[1]
if not stored and redis.call('EXISTS', KEYS[1]) == 1 then
  return { err = 'PACK_TAKEN ' .. KEYS[1] }
end
if ARGV[2] and (stored or '') == ARGV[1] then
  local ok, caught = pcall(redis.call, 'SET', KEYS[1], ARGV[2])
  return ok and ARGV[2] or require('failure')(caught)
end
return stored
