-- The most fields in a listpack, the most bytes in each, and how many entries crowd a leaf. See parse_settings.lua.
return function(limits)
  local maxEntries = limits / 1000 % 1000000
  -- Leaves split in a fixed order, so a crowded one needs room to wait.
  local crowded = maxEntries >= 256 and 128 or maxEntries >= 2 and (maxEntries - maxEntries % 2) / 2 or 1
  -- A server that allows no fields has no listpacks, so nothing is short enough.
  local maxBytes = maxEntries > 0 and (limits / 1000 - maxEntries) / 1000000 or -1
  return maxEntries, maxBytes, crowded
end
