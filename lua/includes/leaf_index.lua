-- Which of a bucket's leaves a field belongs in. This is linear hashing:
-- one more leaf takes its fields from exactly one older leaf.
local frexp, sub, sha1hex, number = math.frexp, string.sub, redis.sha1hex, tonumber

return function(leaves, field)
  local _, bits = frexp(leaves)
  local span = 2 ^ bits
  local index = number(sub(sha1hex(field), 1, 8), 16) % span
  return index < leaves and index or index - span / 2
end
