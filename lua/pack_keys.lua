-- Moves or copies ordinary keys into a namespace. A key is taken only if it still holds what the client read.
--
-- KEYS       the bucket of each key
-- ARGV[1]    see includes/clock.lua
-- ARGV[2]    'copy'; 'move', which deletes the key; 'take over', which also replaces a packed value; or 'repack',
--            which takes only a key that has a placeholder. All but 'copy' work on a full server
-- ARGV[3-]   what includes/enter.lua reads. Then for each key: its field, what to store, its name,
--            and the SHA-1 of its value, or '' if the value is stored as it is
-- Reply      for each key one of the numbers below, or the packed value if the entry already has a different one
local KeyDeadline = require('key_deadline')
local Ordinary = require('ordinary')
local Placeholder = require('placeholder')
local find, store = require('find'), require('store')

local CHANGED, IMPORTED, PRESENT, TOO_LATE, OTHER_DEADLINE, CONFLICT, SKIPPED = 0, 1, 2, 3, 4, 5, 6

local mode = ARGV[2]
local isImport = mode == 'copy' or mode == 'move'

-- The placeholder of a key that cannot be packed is needed only by the scans that have begun. It must not stay for
-- good, because no client hears of it when the key's last field expires.
local PLACEHOLDER_MS = 86400000

-- The counter stands alone if the pinned placeholder was evicted, or if version 2 has made the pin.
local function isPinned(context, entry)
  return Placeholder.isPinned(context, entry) or redis.call('EXISTS', Placeholder.counterOf(entry)) == 1
end

local function pack(context, entry, value, source, digest)
  if Ordinary.conflicts(entry, source) then
    return CONFLICT
  elseif mode == 'repack' and not entry.isPlaceholder then
    return SKIPPED
  elseif not isImport and isPinned(context, entry) then
    return CHANGED
  end
  local current = Ordinary.read(source, Ordinary.typeOf(value))
  if entry.isPlaceholder and redis.call('EXISTS', source) == 0 then
    require('remove')(context, entry)
  elseif entry.isPlaceholder and not current and (not entry.deadline or Placeholder.wasPinned(entry)) then
    Placeholder.put(context, entry, require('now')(context) + PLACEHOLDER_MS)
  end
  if not current then
    return mode == 'repack' and SKIPPED or CHANGED
  elseif (digest == '' and current ~= value) or (digest ~= '' and redis.sha1hex(current) ~= digest) then
    return CHANGED
  end
  local packed = isImport and entry.value
  if packed and packed ~= value then
    return packed
  end
  local deadline = KeyDeadline.of(source)
  if deadline and deadline > LATEST_DEADLINE then
    return TOO_LATE
  elseif not packed then
    store(context, entry, value, deadline)
  elseif not KeyDeadline.isAlike(deadline, entry.deadline) then
    return OTHER_DEADLINE
  end
  if not isImport then
    Ordinary.discard(source, entry.bucket)
  elseif mode == 'move' then
    redis.call('UNLINK', source)
  end
  return packed and PRESENT or IMPORTED
end

local ok, reply = pcall(function()
  local context, at = require('enter')(2, ARGV[4] ~= '' and redis.pcall('MGET', ARGV[4])[1]), 6
  -- The count tells the word from a field that is spelled the same.
  if ARGV[at] == 'model' and #ARGV % 4 == 3 then
    local length = redis.pcall('STRLEN', ARGV[at + 1])
    context.lacksModel, at = length == 0 or type(length) ~= 'number', at + 2
  end
  local mayBeOld = context.trustedUntil and require('now')(context) > context.trustedUntil
  if context.stale or context.lacksModel or mayBeOld or (context.route and context.route ~= 'packed') then
    return { err = PACK_STALE .. ' manifest' }
  end
  if mode ~= 'copy' then
    -- It frees more than it takes.
    require('guard').passIfFull(context, KEYS[1])
  end
  require('guard').rehearse(context, KEYS[1])
  require('collect')()
  local outcomes = {}
  while ARGV[at] do
    local entry = require('new_entry')(KEYS[#outcomes + 1])
    entry.field = ARGV[at]
    find(context, entry, redis.call('MGET', entry.bucket)[1])
    outcomes[#outcomes + 1], at = pack(context, entry, ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]), at + 4
  end
  return outcomes
end)
return ok and reply or require('failure')(reply)
