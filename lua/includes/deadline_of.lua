-- The deadline in the seven bytes before a stored value, or false if it has none.
local SIZE = 7

return function(stored)
  if #stored < SIZE then
    return false
  end
  local tag, high, low = struct.unpack('>BI2I4', stored)
  return tag == DEADLINE_TAG and high * 4294967296 + low
end
