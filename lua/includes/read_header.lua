-- Fills in what a bucket's header says, or fails with the reason why it is no header. See parse_header.lua.
local parseHeader = inline('parse_header')

local MOST_LEAVES = 4194304

return function(entry, header)
  local leaves, version, overflow, deadlines = parseHeader(header)
  if not leaves then
    if #header ~= 10 or string.sub(header, 1, 4) ~= '\255PKH' then
      error({ err = 'PACK_TAKEN ' .. entry.bucket })
    end
    leaves = struct.unpack('>I4', header, 7)
    local isDamaged = leaves > MOST_LEAVES and string.byte(header, 5) <= 2
    error({ err = (isDamaged and 'PACK_HEADER ' .. leaves .. ' ' or 'PACK_FORMAT ') .. entry.bucket })
  end
  entry.header, entry.leaves, entry.version = header, leaves, version
  entry.overflow, entry.deadlines = overflow, deadlines
end
