-- Which of a bucket's leaves a field belongs in. This is linear hashing: one more leaf takes its fields from exactly
-- one older leaf. The hash is the start of the field's SHA-1. If the client has worked it out, `hint` is one more than
-- its low 16 bits, and otherwise 0.
return function(leaves, field, hint)
  local _, bits = math.frexp(leaves)
  local span = 2 ^ bits
  local hash = hint > 0 and bits <= 16 and hint - 1 or tonumber(string.sub(redis.sha1hex(field), 1, 8), 16)
  local index = hash % span
  return index < leaves and index or index - span / 2
end
