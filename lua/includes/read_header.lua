-- Fills in what a bucket's header says, or fails with the reason why it is no header. See parse_header.lua.
local parseFlags = inline('parse_flags')
local parseHeader = inline('parse_header')

local MOST_LEAVES = 4194304

return function(entry, header)
  local leaves, marks = parseHeader(header)
  local version, overflow, mixed, timed, onlyTimed, coded = parseFlags(marks or 0)
  if not version then
    if #header ~= 10 or string.sub(header, 1, 4) ~= '\255PKH' then
      error({ err = 'PACK_TAKEN ' .. entry.bucket })
    end
    leaves = struct.unpack('>I4', header, 7)
    local isDamaged = leaves > MOST_LEAVES and string.byte(header, 5) <= 3
    error({ err = (isDamaged and 'PACK_HEADER ' .. leaves .. ' ' or 'PACK_FORMAT ') .. entry.bucket })
  end
  entry.header, entry.leaves, entry.version = header, leaves, version
  entry.overflow, entry.mixed, entry.timed, entry.onlyTimed, entry.coded = overflow, mixed, timed, onlyTimed, coded
  entry.deadlines = mixed or timed
end
