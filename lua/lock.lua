-- Takes, renews or gives back a lock that expires by itself. Works on a full server.
--
-- KEYS[1]  the lock
-- ARGV[2-] the holder's token, and for how many milliseconds to hold it: 0 to give it back
-- Reply    0 if another holds it, 1 if it was free, 2 if this holder had it
local ok, reply = pcall(function()
  local holder = redis.call('MGET', KEYS[1])[1]
  if holder and holder ~= ARGV[2] then
    return 0
  end
  -- After this write, a full server allows the SET too.
  redis.call('UNLINK', KEYS[1])
  if ARGV[3] ~= '0' then
    redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
  end
  return holder and 2 or 1
end)
return ok and reply or require('failure')(reply)
