-- The string that stands in for a grown bucket, and the names of its leaves.
-- For speed, entries.lua reads a header and names a leaf by itself.
local Header = {}

local LAYOUT, SIZE, MAGIC, VERSION = '>c4BBI4', 10, '\255PKH', 1

-- Headers that this script wrote, by bucket name. They outdate the ones it read at its start.
Header.rewritten = {}

-- Returns the number of leaves and the flags: 1 = has overflows, 2 = has deadlines.
function Header.decode(name, header)
  if #header == SIZE then
    local magic, version, flags, leaves = struct.unpack(LAYOUT, header)
    if magic == MAGIC then
      if version ~= VERSION or flags > 3 or leaves == 0 then
        error({ err = 'PACK_FORMAT ' .. name })
      end
      return leaves, flags
    end
  end
  error({ err = 'PACK_TAKEN ' .. name })
end

function Header.write(name, leaves, flags)
  local header = struct.pack(LAYOUT, MAGIC, VERSION, flags, leaves)
  redis.call('SET', name, header)
  Header.rewritten[name] = header
end

-- The braces keep the name in the bucket's Cluster slot.
function Header.leafName(name, index)
  return name .. '{' .. name .. '}' .. index
end

return Header
