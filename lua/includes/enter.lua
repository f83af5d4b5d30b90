-- Reads what the client says about a namespace from ARGV[at] on. Returns a context and the next index in ARGV.
--
--   'namespace', then the four arguments of settings.lua
--   'manifest', its name, its expected start, and what to do if it is missing    if the script can reach it
--   'model', its name                 if values were coded with a model that the script can reach
--   'route', its state, and until when that state can be trusted                 under a route
local settings = inline('settings')

return function(previous, at)
  local argv = ARGV
  local context = settings(at + 1)
  at = at + 5
  if previous then
    context.now, context.writes, context.rehashed = previous.now, previous.writes, previous.rehashed
    context.expected, context.rewritten, context.full = previous.expected, previous.rewritten, previous.full
  end

  local manifestAt, found
  if argv[at] == 'manifest' then
    -- This also counts as a use, which keeps a full cache from evicting the manifest.
    manifestAt, found, at = at + 1, redis.pcall('MGET', argv[at + 1])[1], at + 4
  end
  if argv[at] == 'model' then
    local length = redis.pcall('STRLEN', argv[at + 1])
    context.lacksModel, at = type(length) ~= 'number' or length == 0, at + 2
  end
  if argv[at] == 'route' then
    context.route, context.trustedUntil, at = argv[at + 1], not manifestAt and argv[at + 2] + 0, at + 3
  end
  if manifestAt and not (found and string.sub(found, 1, #argv[manifestAt + 1]) == argv[manifestAt + 1]) then
    require('other_manifest')(context, found, manifestAt)
  end
  return context, at
end
