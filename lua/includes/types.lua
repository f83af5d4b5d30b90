-- The types other than strings that can be packed, by the tag that starts their stored value.
-- `read` gives an ordinary key as bytes, or false if it has to stay an ordinary key. `write` makes the key from them.
local Hash = require('hash')

-- See lib/format/hash.ts, which writes the same bytes.
local SPECIAL = '[\27\30\31]'
local ESCAPED = { ['\27'] = '\27[', ['\30'] = '\27^', ['\31'] = '\27_' }
local UNESCAPED = { ['['] = '\27', ['^'] = '\30', ['_'] = '\31' }

local function hasFieldTTLs(key, fields)
  local times = redis.pcall('HPTTL', key, 'FIELDS', #fields, unpack(fields))
  if times.err then
    -- A server without the command has none. If the command is only denied, there may be some.
    return not string.find(times.err, 'Unknown')
  end
  -- A field whose TTL has just ended gives -2, although HGETALL has listed it.
  return math.max(unpack(times)) ~= -1 or math.min(unpack(times)) ~= -1
end

-- Orders the parts by the SHA-1 of their fields. Lua compares texts by the locale, under which two fields could tie.
local function inFixedOrder(fields, parts)
  local order, byDigest = {}, {}
  for i, field in ipairs(fields) do
    -- The position keeps both fields if their digests are equal.
    order[i] = redis.sha1hex(field) .. i
    byDigest[order[i]] = parts[i]
  end
  table.sort(order)
  for i, digest in ipairs(order) do
    order[i] = byDigest[digest]
  end
  return order
end

local function readHash(key)
  -- Asking for the memory first spares reading a few very long values.
  local memory = redis.pcall('MEMORY', 'USAGE', key, 'SAMPLES', MOST_HASH_FIELDS)
  if redis.call('HLEN', key) > MOST_HASH_FIELDS or (type(memory) == 'number' and memory > 8 * MOST_HASH_BYTES) then
    return false
  end
  local items, fields, parts = redis.call('HGETALL', key), {}, {}
  for i = 1, #items, 2 do
    local field, value = string.gsub(items[i], SPECIAL, ESCAPED), string.gsub(items[i + 1], SPECIAL, ESCAPED)
    fields[#fields + 1], parts[#parts + 1] = items[i], field .. '\31' .. value .. '\30'
  end
  -- A hash table has no order, and reads change its listing while it is being resized. Two readings must be equal.
  if redis.pcall('OBJECT', 'ENCODING', key) == 'hashtable' then
    parts = inFixedOrder(fields, parts)
  end
  local bytes = table.concat(parts)
  return #bytes <= MOST_HASH_BYTES and not hasFieldTTLs(key, fields) and bytes
end

local function writeHash(key, bytes)
  local items = {}
  for field, value in string.gmatch(bytes, '([^\31]*)\31([^\30]*)\30') do
    items[#items + 1] = string.gsub(field, '\27(.)', UNESCAPED)
    items[#items + 1] = string.gsub(value, '\27(.)', UNESCAPED)
  end
  if #items == 0 then
    error({ err = PACK_DAMAGED .. ' ' .. key })
  end
  Hash.each('HSET', key, items)
end

return {
  [HASH_TAG] = { name = 'hash', read = readHash, write = writeHash },
}
