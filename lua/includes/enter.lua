-- Makes the context for a namespace. After ARGV[at], the client gives:
--   the settings of parse_settings.lua
--   the manifest's name and its expected start. If the script cannot reach the manifest, these are '' and the time
--     until which a route's state can be trusted
--   'model' and the name of its copy on this server, if values were coded with one. That may be in another slot
-- `found` is the stored manifest, false if it is missing, or nil if it could not be read because its slot is moving.
local settings = inline('settings')

return function(at, found)
  local context = settings(at + 1)
  local name, expected = ARGV[at + 2], ARGV[at + 3]
  context.at = at
  if name == '' then
    context.trustedUntil = context.route and expected + 0
  elseif not (found and string.sub(found, 1, #expected) == expected) then
    require('other_manifest')(context, found, name, expected, ARGV[at + 1] % 1000)
  end
  return context
end
