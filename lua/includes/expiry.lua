-- Frees the memory of expired entries. A twin's TTL ends at the latest deadline in it, so Redis deletes it by itself.
-- Until then, writes and sweeps purge it.
local deadlineOf = require('deadline_of')
local now = require('now')

local Expiry = {}

local FOREVER = math.huge

-- Sets a hash's TTL from the field-value pairs that it holds.
function Expiry.retime(hash, items)
  local latest = 0
  for i = 2, #items, 2 do
    latest = math.max(latest, deadlineOf(items[i]) or FOREVER)
  end
  if latest > 0 and latest < FOREVER then
    redis.call('PEXPIREAT', hash, require('digits')(latest))
  end
end

-- Does PEXPIREAT with GT on Redis 6.2, which lacks GT. Time passes during a script there, so the hash's deadline lies
-- between PTTL plus the time before and PTTL plus the time after. It asks again until that decides the comparison.
function Expiry.extend(time, hash, deadline)
  repeat
    local ttl = redis.call('PTTL', hash)
    if ttl < 0 or deadline <= time + ttl then
      return
    end
    time = now({})
  until deadline >= time + ttl
  redis.call('PEXPIREAT', hash, require('digits')(deadline))
end

-- Deletes a hash's expired entries. Returns the live field-value pairs, and how many it deleted.
function Expiry.purge(context, hash)
  local items, time = redis.call('HGETALL', hash), now(context)
  local size, expired = #items, {}
  for i = size - 1, 1, -2 do
    if (deadlineOf(items[i + 1]) or FOREVER) < time then
      expired[#expired + 1] = items[i]
      -- The last pair fills the gap, which spares building a second list.
      items[i], items[i + 1] = items[size - 1], items[size]
      items[size - 1], items[size], size = nil, nil, size - 2
    end
  end
  require('hash').each('HDEL', hash, expired)
  return items, #expired
end

-- Shortens a hash's TTL if the removed entry had the latest deadline in the hash.
function Expiry.release(context, hash, deadline)
  local ttl = redis.call('PTTL', hash)
  if ttl >= 0 and deadline >= now(context) + ttl then
    Expiry.retime(hash, (Expiry.purge(context, hash)))
  end
end

return Expiry
