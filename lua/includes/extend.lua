-- Makes a hash last as long as the entry that has just been written to it. `count` is how many entries it had before,
-- or nil if the entry replaced one. `text` is the deadline in digits. Returns an error, or nothing.
return function(hash, count, deadline, text, now)
  local answer
  if count == 0 then
    answer = redis.pcall('PEXPIREAT', hash, text)
  elseif redis.REDIS_VERSION_NUM then
    -- Redis 6.2 has neither that number nor GT.
    answer = redis.pcall('PEXPIREAT', hash, text, 'GT')
  else
    answer = select(2, pcall(require('expiry').extend, now, hash, deadline)) or 1
  end
  if answer ~= 1 and answer ~= 0 then
    return answer
  end
end
