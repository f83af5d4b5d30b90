-- Deletes a manifest.
--
-- KEYS[1]  the manifest
-- Reply    1, or 0 if there was none
local ok, reply = pcall(redis.call, 'UNLINK', KEYS[1])
return ok and reply or require('failure')(reply)
