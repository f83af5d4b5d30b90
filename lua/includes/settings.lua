-- Makes the context that every include is given: the namespace's settings from ARGV[at], as parse_settings.lua
-- reads them, and what the script remembers as it runs.
local parseLimits = inline('parse_limits')
local parseSettings = inline('parse_settings')

return function(at)
  local cluster, route, limits = parseSettings(ARGV[at])
  local maxEntries, maxBytes, crowded = parseLimits(limits)
  return {
    cluster = cluster,
    grow = ARGV[at] % ROUTE_PLAIN >= MAY_GROW,
    route = route,
    maxEntries = maxEntries,
    maxBytes = maxBytes,
    crowded = crowded,
    -- How many entries this script has moved to other leaves.
    rehashed = 0,
    now = false,
    writes = false,
  }
end
