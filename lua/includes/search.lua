-- Looks for a field in a listpack, and then in its overflow. Returns what HGET gave, and the hash that gave it.
return function(leaf, overflow, field)
  local stored = redis.pcall('HGET', leaf, field)
  if stored or not overflow then
    return stored, leaf
  end
  local hash = leaf .. '+'
  return redis.pcall('HGET', hash, field), hash
end
