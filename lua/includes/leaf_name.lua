-- The braces keep the name in the bucket's Cluster slot. `ending` is `~` for a leaf's twin, or ''.
return function(bucket, index, ending)
  return bucket .. '{' .. bucket .. '}' .. index .. ending
end
