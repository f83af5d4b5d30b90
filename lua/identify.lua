-- Tells which server ran it, and what that server's Lua can do. Reads and writes no key.
--
-- KEYS   names of a namespace, which only decide where the script goes
-- Reply  the address of one of Lua's own functions, which differs from server to server;
--        1 if TIME is allowed, else 0;
--        the number one as this Lua writes it, or '' if it lacks a function that the scripts use;
--        1 if a script can check the user's right to run a command, else 0
local allowed, time = pcall(redis.call, 'TIME')
local complete = pcall(function()
  return struct.pack('B', math.frexp(0)), redis.sha1hex(''), unpack({})
end)
local one = complete and tostring(2 ^ 0) or ''
return { tostring(redis.sha1hex), allowed and time[1] and 1 or 0, one, redis.acl_check_cmd and 1 or 0 }
