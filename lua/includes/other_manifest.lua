-- Decides what follows when the stored manifest does not start as the client expects.
-- `found` is as in enter.lua, `start` is what the client expects, and `flags` are those of parse_settings.lua.
local END = '"dictionaries":[]}'

local function addressesAlike(stored, expected)
  local route, expectedRoute = stored.route or {}, expected.route or {}
  return stored.buckets == expected.buckets
    and stored.compactKeys == expected.compactKeys
    and stored.ownNames == expected.ownNames
    and route.prefix == expectedRoute.prefix
    and #(route.except or {}) == #(expectedRoute.except or {})
    and route.bySlot == expectedRoute.bySlot
end

local RESTORE, REFUSE = 16, 32

return function(context, found, name, start, flags)
  local expected = start .. END
  -- Until the stored manifest gives the route's state, assume 'mixed', which is safe in every state.
  context.route = context.route and 'mixed'
  if found == false and flags >= RESTORE then
    context.missingManifest = { name = name, text = flags < REFUSE and expected }
  elseif found then
    local readable, stored = pcall(cjson.decode, found)
    local comparable, alike = pcall(addressesAlike, stored, cjson.decode(expected))
    if readable and comparable and alike then
      context.route = context.route and stored.route.state
    else
      context.stale = { err = 'PACK_STALE manifest' }
    end
  end
end
