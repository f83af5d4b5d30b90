-- Finds the listpack limits by trying them, for servers that deny CONFIG.
-- Every write goes to the replicas and the append-only file, so it tries small sizes first.
--
-- KEYS[1]  a scratch name, which is gone again afterwards
-- ARGV[2]  the most fields worth trying; without it, this only tells whether OBJECT is allowed
-- ARGV[3]  the most bytes worth trying
-- Reply    the most fields, and the most bytes in one value, that left a listpack.
--          Or nothing if OBJECT is refused; or the encoding of a small hash, if that is no listpack.
local scratch = KEYS[1]

local function encodingOf(items)
  redis.call('UNLINK', scratch)
  redis.call('HSET', scratch, unpack(items))
  return redis.call('OBJECT', 'ENCODING', scratch)
end

local function isCompact(encoding)
  return string.find(encoding, 'listpack') or encoding == 'ziplist'
end

local function holdsFields(count)
  local items = {}
  for i = 1, count do
    items[2 * i - 1], items[2 * i] = struct.pack(i < 256 and 'B' or '>H', i), ''
  end
  return isCompact(encodingOf(items))
end

local function holdsBytes(size)
  return isCompact(encodingOf({ '', string.rep('x', size) }))
end

-- The largest size up to `ceiling` that `holds`, looked for around the `usual` ones first.
local function largest(holds, usual, ceiling)
  local low, high = 0, ceiling
  local function try(size)
    if size <= low or size > high then
      return
    elseif holds(size) then
      low = size
    else
      high = size - 1
    end
  end
  for _, size in ipairs(usual) do
    try(size + 1)
    try(size)
  end
  while low < high do
    try(math.min(2 * low + 1, math.ceil((low + high) / 2)))
  end
  return low
end

local ok, limits = pcall(function()
  if not pcall(redis.call, 'OBJECT', 'ENCODING', scratch) then
    return {}
  elseif not ARGV[2] then
    return { 'allowed' }
  end
  local smallest = encodingOf({ '', '' })
  if not isCompact(smallest) then
    return { smallest }
  end
  return { largest(holdsFields, { 128, 511 }, tonumber(ARGV[2])), largest(holdsBytes, { 64 }, tonumber(ARGV[3])) }
end)
redis.pcall('UNLINK', scratch)
return ok and limits or require('failure')(limits)
