-- Where a value goes, and whether it can go there as things are. That holds for most writes: they replace an entry
-- where it is, or add one to a hash that is far from full. Any other write needs make_room.lua first.
--
-- `leaf` is the listpack for its kind of entry, and the next three arguments are from the header. `hash` and `size`
-- tell where the entry is stored now and in how many bytes, or are false and 0. `stamp` is a deadline's bytes or false.
-- Returns the hash, what to store, whether it is ready, and how many entries the hash has if the entry is new to it.
return function(leaf, leaves, overflow, coded, hash, size, field, value, stamp, maxEntries, maxBytes, crowded)
  local item = stamp and stamp .. value or value
  local short = #field <= maxBytes and #item <= maxBytes
  local target = short and leaf or leaf .. '+'
  local isReady = (short or overflow)
    and (#item <= HEAVY_BYTES or size > HEAVY_BYTES)
    and (coded or (string.byte(value) or 0) < MODEL_TAG)
  if not isReady or hash then
    return target, item, isReady and hash == target
  end
  local count = redis.pcall('HLEN', target)
  local neighbours = overflow and redis.pcall('HLEN', short and leaf .. '+' or leaf) or 0
  local isCounted = type(count) == 'number' and (neighbours == 0 or type(neighbours) == 'number')
  local hasRoom = isCounted and count + neighbours < (leaves > 0 and crowded or maxEntries)
  return target, item, hasRoom and (short or count < CROWDED_OVERFLOW), count
end
