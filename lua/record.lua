-- Notes a command that needs a real key, for `move` to see. A move works on a full server, and so this has to.
--
-- KEYS[1]  the route's log
-- ARGV[2-] the kind of command, its key, and for how many seconds to keep the log
local ok, failure = pcall(function()
  -- After this write, a full server allows the HSET too.
  redis.call('EXPIRE', KEYS[1], ARGV[4])
  redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
  redis.call('EXPIRE', KEYS[1], ARGV[4])
end)
return ok and 1 or require('failure')(failure)
