-- Reads a bucket's header. `header` is what MGET gave: false for a hash, and for no key at all.
-- Returns the number of leaves and what parse_flags.lua takes, or nothing if it is no header.
local MAGIC, SIZE, MOST_LEAVES, PLAIN_BUCKET = 0xff504b48, 10, 4194304, 256

return function(header)
  if not header then
    return 0, PLAIN_BUCKET
  elseif #header == SIZE then
    local magic, marks, leaves = struct.unpack('>I4I2I4', header)
    if magic == MAGIC and leaves > 0 and leaves <= MOST_LEAVES then
      return leaves, marks
    end
  end
end
