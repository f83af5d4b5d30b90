-- The server's clock, and the seven bytes before a value that say when it expires.
local TAG, LAYOUT, SIZE, WORD = 249, '>BI2I4', 7, 4294967296

local started

local function clock()
  redis.replicate_commands()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- One instant for the whole script, so that no entry expires half-way through a call.
local function now()
  started = started or clock()
  return started
end

local function wrap(value, deadline)
  return struct.pack(LAYOUT, TAG, math.floor(deadline / WORD), deadline % WORD) .. value
end

-- The deadline of a stored value, or nil.
local function of(stored)
  if string.byte(stored) == TAG and #stored >= SIZE then
    local _, high, low = struct.unpack(LAYOUT, stored)
    return high * WORD + low
  end
end

-- Returns the value, or nil if it has expired, and its deadline.
local function unwrap(stored)
  local deadline = of(stored)
  if not deadline then
    return stored
  end
  return deadline >= now() and string.sub(stored, SIZE + 1) or nil, deadline
end

-- Lua would print a round number with an exponent, which Redis does not read.
local function text(deadline)
  return string.format('%.0f', deadline)
end

return { LATEST = 65536 * WORD - 1, clock = clock, now = now, wrap = wrap, of = of, unwrap = unwrap, text = text }
