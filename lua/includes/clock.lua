-- Reads the server's clock. Returns milliseconds since 1970, and a number that is as good as random, or else nil and
-- an error. ARGV[1] of every script is '', or the client's idea of that time if the server refuses TIME in scripts.
return function(given)
  if given ~= '' then
    return given + 0, given + 0
  end
  if not redis.REDIS_VERSION_NUM then
    redis.replicate_commands()
  end
  local time = redis.pcall('TIME')
  if time.err then
    return nil, time
  end
  local micros = time[2] + 0
  return time[1] * 1000 + (micros - micros % 1000) / 1000, micros
end
