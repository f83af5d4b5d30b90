-- Reads a manifest, or replaces it if it is still what the client last saw.
--
-- KEYS[1]  the manifest
-- ARGV[1]  the SHA-1 of the manifest that the client last saw, or of '' for none
-- ARGV[2]  what to store in its place, if anything
-- Reply    1 if it was that manifest; else the one that is there, or nil
local stored = redis.call('MGET', KEYS[1])[1]
if stored == '' or (not stored and redis.call('EXISTS', KEYS[1]) == 1) then
  return { err = 'PACK_TAKEN ' .. KEYS[1] }
end
if redis.sha1hex(stored or '') ~= ARGV[1] then
  return stored
elseif ARGV[2] then
  local ok, caught = pcall(redis.call, 'SET', KEYS[1], ARGV[2])
  return ok and 1 or require('failure')(caught)
end
return 1
