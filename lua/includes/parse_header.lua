-- Reads a bucket's header. `header` is what MGET gave: false for a hash, and for no key at all.
-- Returns the number of leaves and what parse_flags.lua takes, or nothing if it is no header.
return function(header)
  if not header then
    return 0, FORMAT * 256
  elseif #header == HEADER_BYTES then
    local magic, marks, leaves = struct.unpack('>c4I2I4', header)
    if magic == HEADER_MAGIC and leaves > 0 and leaves <= MAX_LEAVES then
      return leaves, marks
    end
  end
end
