-- The server's clock, and the seven bytes before a value that say when it expires.
local Deadline = {}

local TAG, LAYOUT, SIZE, WORD = 249, '>BI2I4', 7, 4294967296

Deadline.LATEST = 65536 * WORD - 1

local started

function Deadline.clock()
  redis.replicate_commands()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- One instant for the whole script, so that no entry expires half-way through a call.
function Deadline.now()
  started = started or Deadline.clock()
  return started
end

function Deadline.check(deadline)
  if deadline > Deadline.LATEST then
    error({ err = 'PACK_LATE deadline' })
  end
  return deadline
end

function Deadline.wrap(value, deadline)
  return struct.pack(LAYOUT, TAG, math.floor(deadline / WORD), deadline % WORD) .. value
end

-- The deadline of a stored value, or nil.
function Deadline.of(stored)
  if string.byte(stored) == TAG and #stored >= SIZE then
    local _, high, low = struct.unpack(LAYOUT, stored)
    return high * WORD + low
  end
end

-- Returns the value, or nil if it has expired, and its deadline.
function Deadline.unwrap(stored)
  local deadline = Deadline.of(stored)
  if not deadline then
    return stored
  end
  return deadline >= Deadline.now() and string.sub(stored, SIZE + 1) or nil, deadline
end

-- The deadline of a Redis key, or nil.
function Deadline.ofKey(key)
  local ttl = redis.call('PTTL', key)
  return ttl >= 0 and Deadline.clock() + ttl or nil
end

-- An application that writes a key and its packed twin gives them deadlines a moment apart.
function Deadline.isAlike(one, other)
  if one and other then
    return math.abs(one - other) <= 2000
  end
  return not one and not other
end

-- Lua would print a round number with an exponent, which Redis does not read.
function Deadline.text(deadline)
  return string.format('%.0f', deadline)
end

return Deadline
