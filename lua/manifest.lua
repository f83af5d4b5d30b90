-- Reads a manifest, or replaces it if it is still what the client last saw. It serves for the keys of models too.
--
-- KEYS[1]  the manifest
-- ARGV[1]  see includes/clock.lua
-- ARGV[2]  the SHA-1 of the manifest that the client last saw, or of '' for none
-- ARGV[3]  what to store in its place, if anything
-- ARGV[4]  given if a full server is to store it too
-- Reply    the server's time, and then 1 if the SHA-1 matched, or else the stored manifest or nil
local ok, reply = pcall(function()
  local now = require('now')({})
  local stored = redis.call('MGET', KEYS[1])[1]
  if stored == '' or (not stored and redis.call('EXISTS', KEYS[1]) == 1) then
    return { err = PACK_TAKEN .. ' ' .. KEYS[1] }
  elseif redis.sha1hex(stored or '') ~= ARGV[2] then
    return { now, stored }
  elseif ARGV[3] then
    if ARGV[4] then
      -- A full server lets SET pass once the script has written.
      redis.pcall('PERSIST', KEYS[1])
    end
    redis.call('SET', KEYS[1], ARGV[3])
    require('head_start')(KEYS[1])
  end
  return { now, 1 }
end)
return ok and reply or require('failure')(reply)
