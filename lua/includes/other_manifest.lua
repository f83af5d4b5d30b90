-- Decides what follows when the stored manifest does not start as the client expects.
-- `found` is as in enter.lua, `start` is what the client expects, and `flags` are those of parse_settings.lua.
local END = '"dictionaries":[]}'

local function exceptionsIn(manifest)
  return manifest.route and #manifest.route.except or 0
end

local function addressesAlike(stored, expected)
  local route, expectedRoute = stored.route or {}, expected.route or {}
  return stored.buckets == expected.buckets
    and stored.compactKeys == expected.compactKeys
    and stored.ownNames == expected.ownNames
    and route.prefix == expectedRoute.prefix
    and route.match == expectedRoute.match
    and exceptionsIn(stored) >= exceptionsIn(expected)
    and route.bySlot == expectedRoute.bySlot
end

return function(context, found, name, start, flags)
  local expected = start .. END
  -- Until the stored manifest gives the route's state, assume 'mixed', which is safe in every state.
  context.route = context.route and 'mixed'
  if found == false and flags >= RESTORE_IF_MISSING then
    context.missingManifest = { name = name, text = flags < REFUSE_IF_MISSING and expected }
  elseif found then
    local readable, stored = pcall(cjson.decode, found)
    local known = cjson.decode(expected)
    local comparable, alike = pcall(addressesAlike, stored, known)
    if readable and comparable and alike then
      -- A client that has yet to hear of an exception must pack no new key, because the key may match it.
      context.route = context.route and (exceptionsIn(stored) > exceptionsIn(known) and 'mixed' or stored.route.state)
    else
      context.stale = { err = PACK_STALE .. ' manifest' }
    end
  end
end
