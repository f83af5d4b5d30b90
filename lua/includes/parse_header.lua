-- What a bucket's header says: the number of leaves, the version, and whether there are overflows and deadlines.
-- `header` is what MGET gave: false for a hash, and for no key at all. Returns nothing if it is no valid header.
local MAGIC, SIZE, LATEST_VERSION, MOST_LEAVES = 0xff504b48, 10, 2, 4194304

return function(header)
  if not header then
    return 0, 1, false, false
  elseif #header ~= SIZE then
    return nil
  end
  local magic, version, flags, leaves = struct.unpack('>I4BBI4', header)
  if magic ~= MAGIC or version == 0 or version > LATEST_VERSION or flags > 3 or leaves == 0 or leaves > MOST_LEAVES then
    return nil
  end
  return leaves, version, flags % 2 == 1, flags >= 2
end
