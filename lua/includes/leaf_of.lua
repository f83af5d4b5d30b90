-- The listpack that a field belongs in: the bucket itself, or one of its leaves. `ending` is as in leaf_name.lua.
local leafIndex = inline('leaf_index')
local leafName = inline('leaf_name')

return function(bucket, leaves, field, hint, ending)
  if leaves == 0 then
    return bucket
  end
  local number = '0'
  if leaves > 1 then
    local index = leafIndex(leaves, field, hint)
    -- Making the digits by hand is several times quicker than formatting a number.
    local ones = index % 10
    if index < 10 then
      number = string.char(48 + index)
    elseif index < 100 then
      number = string.char(48 + (index - ones) / 10, 48 + ones)
    elseif index < 1000 then
      local tens = index % 100
      number = string.char(48 + (index - tens) / 100, 48 + (tens - ones) / 10, 48 + ones)
    else
      number = string.format('%d', index)
    end
  end
  local leaf = leafName(bucket, number, ending)
  return leaf
end
