-- Reads and writes ordinary keys of any type that can be packed.
local Ordinary = {}

-- The row of types.lua for a stored value, or nothing for a string.
function Ordinary.typeOf(stored)
  local tag = string.byte(stored) or 0
  return tag >= HASH_TAG and require('types')[tag] or nil
end

-- The row of types.lua for a stored value, and its bytes. These are false if they are coded.
function Ordinary.split(stored)
  local row = Ordinary.typeOf(stored)
  local rest = row and string.sub(stored, 2) or stored
  local tag = string.byte(rest) or 0
  return row, tag <= ESCAPE and (tag == ESCAPE and string.sub(rest, 2) or rest)
end

-- The row of types.lua for the name of a type, or nothing for a string or a type that cannot be packed.
function Ordinary.typeNamed(name)
  for _, row in pairs(name == 'string' and {} or require('types')) do
    if row.name == name then
      return row
    end
  end
end

-- The bytes of a key, or false if it is not of this type or cannot be packed. `row` is nothing for a string.
function Ordinary.read(key, row)
  if not row then
    return redis.call('MGET', key)[1]
  end
  return redis.call('TYPE', key).ok == row.name and row.read(key)
end

-- Makes a key that does not exist. `deadline` is a number or false.
function Ordinary.create(key, row, bytes, deadline)
  local digits = deadline and require('digits')(deadline)
  if not row then
    return redis.call('SET', key, bytes, unpack(digits and { 'PXAT', digits } or {}))
  end
  row.write(key, bytes)
  if digits then
    redis.call('PEXPIREAT', key, digits)
  end
end

-- Deletes a key whose value is packed. A `del` event would tell listeners that the key is gone, so it is renamed first.
function Ordinary.discard(key, bucket)
  local scratch = require('guard').scratch(bucket)
  redis.call('UNLINK', redis.pcall('RENAME', key, scratch).ok and scratch or key)
end

-- Whether an ordinary key that is no string stands beside a live entry. A client without the route has then written
-- to a key that it could not see, and neither form is the whole truth. A string is a whole, newer value, and wins.
function Ordinary.conflicts(entry, key)
  local kind = entry.value and redis.call('TYPE', key).ok
  return kind and kind ~= 'string' and kind ~= 'none'
end

return Ordinary
