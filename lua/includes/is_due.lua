-- Whether this write looks for expired entries. `writes` counts from a random number, and `count` is as in extend.lua.
-- About 6 in every `count` new entries do, which keeps the expired ones to about a fifth of the hash.
-- A write that replaces an entry takes no more memory, so it looks less often.
return function(writes, count, crowded)
  local period = count and count / 6 or crowded / 2
  return writes % (period > 3 and period or 3) < 1
end
