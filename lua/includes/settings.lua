-- The first three arguments of every script that touches buckets:
--   ARGV[1]  flags, in this order: w = apply whole or not at all, c = on a Cluster, g = buckets may grow
--   ARGV[2]  most fields in a listpack
--   ARGV[3]  most bytes in one field or value of a listpack
local flags, maxEntries, maxBytes = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

return {
  cluster = string.find(flags, 'c', 1, true) ~= nil,
  grow = string.find(flags, 'g', 1, true) ~= nil,
  maxEntries = maxEntries,
  -- A server that allows no fields has no listpacks, so nothing is short enough.
  maxBytes = maxEntries > 0 and maxBytes or -1,
  -- A leaf this full asks for a split. Half the limit leaves room to wait for its turn.
  crowded = math.max(1, math.min(128, math.floor(maxEntries / 2))),
}
