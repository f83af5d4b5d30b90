-- Gives the memory of expired entries back. A hash whose entries all have deadlines carries the
-- latest as its own TTL, so Redis drops it unasked. Other hashes are purged by writes and sweeps.
local Deadline = require('deadline')
local Hash = require('hash')

local Expiry = {}

local FOREVER = math.huge

-- Sets a hash's TTL from the field-value pairs that it holds.
function Expiry.retime(hash, items)
  local latest = 0
  for i = 2, #items, 2 do
    latest = math.max(latest, Deadline.of(items[i]) or FOREVER)
  end
  if latest > 0 and latest < FOREVER then
    redis.call('PEXPIREAT', hash, Deadline.text(latest))
  end
end

-- Deletes a hash's expired entries. Returns the live field-value pairs, and how many it deleted.
function Expiry.purge(hash)
  local items, now, deadlineOf = redis.call('HGETALL', hash), Deadline.now(), Deadline.of
  local size, expired = #items, {}
  for i = size - 1, 1, -2 do
    if (deadlineOf(items[i + 1]) or FOREVER) < now then
      expired[#expired + 1] = items[i]
      -- The last pair fills the gap, which spares building a second list.
      items[i], items[i + 1] = items[size - 1], items[size]
      items[size - 1], items[size], size = nil, nil, size - 2
    end
  end
  Hash.each('HDEL', hash, expired)
  return items, #expired
end

-- Shortens a hash's life if the entry that left it, with this deadline or none, was the last to last.
function Expiry.release(hash, deadline)
  if deadline then
    local ttl = redis.call('PTTL', hash)
    if ttl < 0 or deadline < Deadline.now() + ttl then
      return
    end
  else
    -- A few entries usually show that the hash has to stay, which spares reading all of it.
    local sample = redis.call('HRANDFIELD', hash, 3, 'WITHVALUES')
    for i = 2, #sample, 2 do
      if not Deadline.of(sample[i]) then
        return
      end
    end
  end
  Expiry.retime(hash, (Expiry.purge(hash)))
end

return Expiry
