-- Makes ordinary keys of packed entries, for the native commands that need them. No client can see a difference.
--
-- The arguments of 'unpack':
--   a digest, bytes  A script cannot decode, so it stops at a coded value. The client then sends that value's SHA-1,
--                    and what it decodes to, or '' if it counts as evicted
--   a purpose        'read', 'write' or 'store' for the native operation that comes next. The key is made just before
--                    that runs, and is deleted again after a read or a failure. A full server refuses a 'store'.
--                    'keep' makes the key now, and 'pin' also pins it. See placeholder.lua
--   types            the types that get a placeholder if the key has none, and so are packed once they rest
--   milliseconds     how long a pin lasts without an 'unpin'
-- It replies with the size of what stays unpacked, or -1 where `Ordinary.conflicts` holds.
local Guard = require('guard')
local Ordinary = require('ordinary')
local Placeholder = require('placeholder')
local remove = require('remove')

local Unpacking = {}

-- This runs once in each script that unpacks.
require('collect')()

-- A key is its `context`, its `entry`, the arguments `purpose` and `types`, and, if it is packed, its `row` of
-- types.lua and its `bytes`. `isMade` is set once this script has made the ordinary key.
local function keyOf(context, shared, at)
  local entry = {}
  for name, value in pairs(shared) do
    entry[name] = value
  end
  return { context = context, entry = entry, purpose = ARGV[at + 2], types = ARGV[at + 3] }
end

local function make(key)
  if key.bytes and redis.call('EXISTS', key.entry.plain) == 0 then
    key.isMade = true
    Ordinary.create(key.entry.plain, key.row, key.bytes, key.entry.deadline)
  end
end

-- Lets other clients find the key. Where the script cannot reach the list, the client does this.
local function list(context, entry)
  local manifest = ARGV[context.at + 2]
  if manifest ~= '' then
    redis.pcall('ZADD', manifest .. UNPACKED_LIST, require('digits')(require('now')(context)), entry.field)
  end
end

-- Makes the entry fit the ordinary key: a placeholder, which is pinned if there is a `pinTime`, or nothing.
local function mark(key, pinTime)
  local context, entry = key.context, key.entry
  require('find')(context, entry, redis.call('MGET', entry.bucket)[1])
  local kind, isOurs = redis.call('TYPE', entry.plain).ok, key.isMade or entry.isPlaceholder
  local mayAdd = not entry.value and not require('becomes_plain')(context, entry, 'store', '')
  if pinTime and (isOurs or mayAdd) then
    Placeholder.pin(context, entry, pinTime)
  elseif isOurs and kind == 'none' then
    return remove(context, entry)
  elseif isOurs or (mayAdd and string.find(key.types, kind, 1, true)) then
    Placeholder.put(context, entry, require('key_deadline').of(entry.plain))
  else
    return
  end
  list(context, entry)
end

-- A key that was not packed is valid with no placeholder, so a replica or a read-only user may fail to store one.
local function settle(key, pinTime)
  local isMarked, failure = pcall(mark, key, pinTime)
  if key.isMade and not isMarked then
    error(failure, 0)
  end
end

local function addHolder(context, entry, milliseconds)
  local counter = Placeholder.counterOf(entry)
  local holders = redis.pcall('INCR', counter)
  if holders == 1 and Placeholder.isPinned(context, entry) then
    -- The count has been lost, so it must not get back to 0 before the pin ends.
    redis.call('INCR', counter)
  end
  if type(holders) == 'number' and redis.call('PTTL', counter) < milliseconds + 0 then
    redis.call('PEXPIRE', counter, milliseconds)
  end
end

function Unpacking.unpack(context, entry, at)
  local key, conflicts = keyOf(context, entry, at), Ordinary.conflicts(entry, entry.plain)
  local purpose, pinTime = key.purpose, key.purpose == 'pin' and ARGV[at + 4]
  if entry.value or pinTime then
    Guard.passIfFull(context, entry.bucket)
  end
  if context.full and purpose == 'store' then
    error(context.full)
  end
  if entry.value and redis.call('EXISTS', entry.plain) == 0 then
    key.row, key.bytes = Ordinary.split(entry.value)
    if not key.bytes and redis.sha1hex(entry.value) ~= ARGV[at] then
      error({ undecided = entry.value })
    end
    key.bytes = key.bytes or (ARGV[at + 1] ~= '' and ARGV[at + 1])
  end
  if entry.value and not (key.bytes or conflicts or purpose == 'read') then
    -- An ordinary string has replaced the entry, or its model was evicted.
    remove(context, entry)
  end

  if pinTime then
    addHolder(context, entry, pinTime)
  end
  if pinTime or (purpose == 'keep' and key.bytes) then
    make(key)
    settle(key, pinTime)
    context.mayBePlain = true
  elseif purpose ~= 'keep' then
    context.unpacking = context.unpacking or {}
    table.insert(context.unpacking, key)
  end
  return conflicts and -1 or (key.bytes and purpose ~= 'read' and #key.bytes + 1) or 0
end

-- Takes the same arguments.
function Unpacking.unpin(context, entry, at)
  local counter = Placeholder.counterOf(entry)
  local holders = tonumber(redis.call('GET', counter))
  if holders then
    Guard.passIfFull(context, entry.bucket)
    redis.call(holders > 1 and 'DECR' or 'UNLINK', counter)
  end
  -- If the count has been lost, others may still rely on the pin.
  if holders == 1 or not (holders or entry.isPlaceholder) then
    settle(keyOf(context, entry, at), not holders and ARGV[at + 4])
  end
  return 0
end

-- Runs an operation of native.lua, with the keys that have been unpacked for it.
function Unpacking.around(operation, context, first, last)
  local keys = context.unpacking
  context.unpacking = nil
  local finished, reply = pcall(function()
    for _, key in ipairs(keys) do
      make(key)
    end
    return operation(context, first, last)
  end)
  for _, key in ipairs(keys) do
    local isWritten = finished and not reply.err and key.purpose ~= 'read'
    if isWritten and not key.entry.isPlaceholder then
      settle(key)
    elseif key.isMade then
      Ordinary.discard(key.entry.plain, key.entry.bucket)
    end
  end
  return finished and reply or error(reply, 0)
end

return Unpacking
