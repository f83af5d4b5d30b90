-- Fills in what a bucket's header says, or fails with the reason why it is no header. See parse_header.lua.
local parseFlags = inline('parse_flags')
local parseHeader = inline('parse_header')

return function(entry, header)
  local leaves, marks = parseHeader(header)
  local version, overflow, mixed, timed, onlyTimed, coded = parseFlags(marks or 0)
  if not version then
    if #header ~= HEADER_BYTES or string.sub(header, 1, 4) ~= HEADER_MAGIC then
      error({ err = PACK_TAKEN .. ' ' .. entry.bucket })
    end
    leaves = struct.unpack('>I4', header, 7)
    local isDamaged = leaves > MAX_LEAVES and string.byte(header, 5) <= FORMAT
    error({ err = (isDamaged and PACK_HEADER .. ' ' .. leaves .. ' ' or PACK_FORMAT .. ' ') .. entry.bucket })
  end
  entry.header, entry.leaves, entry.version = header, leaves, version
  entry.overflow, entry.mixed, entry.timed, entry.onlyTimed, entry.coded = overflow, mixed, timed, onlyTimed, coded
  entry.deadlines = mixed or timed
end
