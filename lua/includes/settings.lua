-- Makes the context that every include is given: the namespace's settings, and what the script
-- remembers as it runs. The settings are four arguments, from ARGV[at] on:
--   'cluster' if slots can move, or ''
--   'grow' if buckets may grow, or ''
--   the most fields in a listpack
--   the most bytes in one field or value of a listpack
return function(at)
  local maxEntries = ARGV[at + 2] + 0
  return {
    cluster = ARGV[at] == 'cluster',
    grow = ARGV[at + 1] == 'grow',
    maxEntries = maxEntries,
    -- A server that allows no fields has no listpacks, so nothing is short enough.
    maxBytes = maxEntries > 0 and ARGV[at + 3] + 0 or -1,
    -- A leaf with this many entries causes a split. Leaves split in a fixed order, so it needs room to wait.
    crowded = maxEntries >= 256 and 128 or math.max(1, math.floor(maxEntries / 2)),
    -- How many entries this script has moved to other leaves.
    rehashed = 0,
    now = false,
  }
end
