-- The deadlines that Redis itself keeps, for ordinary keys and for hashes.
local KeyDeadline = {}

-- The deadline of a key, or false.
function KeyDeadline.of(key)
  local ttl = redis.call('PTTL', key)
  return ttl >= 0 and require('now')({}) + ttl
end

-- An application that writes a value both as an ordinary key and packed gives the two slightly different deadlines.
function KeyDeadline.isAlike(one, other)
  if one and other then
    return math.abs(one - other) <= 2000
  end
  return not one and not other
end

return KeyDeadline
