-- What follows a write in a bucket with deadlines: upkeep(entry, hash, count, deadline), given
-- the entry as it was, and the hash that took the write with its size before. See expiry.lua.
local Deadline = require('deadline')

-- Makes a hash last as long as the entry just written to it.
local function cover(hash, count, deadline)
  if not deadline then
    redis.call('PERSIST', hash)
  elseif count == 0 then
    redis.call('PEXPIREAT', hash, Deadline.text(deadline))
  elseif redis.REDIS_VERSION_NUM then
    redis.call('PEXPIREAT', hash, Deadline.text(deadline), 'GT')
  else
    -- Redis 6.2 lacks GT. Its clock runs during a script: reading it after PTTL errs on the late side.
    local ttl = redis.call('PTTL', hash)
    if ttl >= 0 and deadline > Deadline.now() + ttl then
      redis.call('PEXPIREAT', hash, Deadline.text(math.max(deadline, Deadline.clock() + ttl)))
    end
  end
end

-- About 6 of every `count` writes sample the hash, and purge it if the sample has an expired entry. That holds
-- the expired share near one in five at a constant price per write, and costs little while nothing expires.
-- The count of writes starts at the clock's microseconds.
local now, writes = Deadline.now(), redis.call('TIME')[2]
local function isDueForPurge(hash, count)
  writes = writes + 1
  if writes % math.max(3, math.ceil(count / 6)) ~= 0 then
    return false
  end
  local sample = redis.call('HRANDFIELD', hash, 8, 'WITHVALUES')
  for i = 2, #sample, 2 do
    if (Deadline.of(sample[i]) or now) < now then
      return true
    end
  end
  return false
end

return function(entry, hash, count, deadline)
  cover(hash, count, deadline)
  if entry.hash and (entry.hash ~= hash or (deadline and deadline < (entry.deadline or math.huge))) then
    require('expiry').release(entry.hash, entry.deadline)
  end
  if isDueForPurge(hash, count) then
    require('expiry').purge(hash)
  end
end
