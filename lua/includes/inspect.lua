-- Like 'view', for a read whose arguments Redis has to check. It writes nothing.
--
-- The command always runs on the ordinary name first. That gives the reply for an ordinary or absent key, and most of
-- the errors. For a packed key the reply is then the entry's value, from which lib/commands/reads.ts answers, or for
-- MEMORY USAGE and OBJECT a list.
local find = require('find')

-- Redis checks the type before the arguments of these. Valkey checks the arguments first.
local FIELD_TTLS = { httl = true, hpttl = true, hexpiretime = true, hpexpiretime = true }

-- A listpack adds at least two bytes to a field, and two to its value.
local FRAMING = 4

local function isHash(entry)
  return string.byte(entry.value) == HASH_TAG
end

-- OBJECT IDLETIME or FREQ for each hash that may hold the entry, because looking for the entry counts as a use.
-- Reading the header is a use of a bucket that has not grown. So the client has declared the bucket's scratch name in
-- its place, and this returns the header as well.
local function usesOf(entry, subcommand)
  entry.bucket = string.sub(entry.bucket, 1, (#entry.bucket - #'{}~') / 2)
  local uses = { [entry.bucket] = redis.pcall('OBJECT', subcommand, entry.bucket) }
  local header = redis.call('MGET', entry.bucket)[1]
  require('read_header')(entry, header)
  local leaf = require('leaf_of')(entry.bucket, entry.leaves, entry.field, entry.hint, '')
  for _, ending in ipairs(header and { '', '+', '~', '~+' } or {}) do
    uses[leaf .. ending] = redis.pcall('OBJECT', subcommand, leaf .. ending)
  end
  return uses, header
end

-- The name of the compact encoding that an ordinary key would have, and for a string the most bytes that fit it.
-- Redis 8.2 and Valkey 9.1 keep a key's name in the same room as a short value, and Valkey its deadline too.
local function compactEncoding(entry)
  local name = #entry.plain
  if isHash(entry) then
    return { redis.REDIS_VERSION_NUM and 'listpack' or 'ziplist' }
  elseif (redis.VALKEY_VERSION_NUM or 0) >= 0x090100 then
    return { 'embstr', 113 - name - (name < 32 and 0 or 2) - (entry.deadline and 8 or 0) }
  end
  return { 'embstr', (redis.REDIS_VERSION_NUM or 0) >= 0x080200 and 41 - name or 44 }
end

-- Before 7.4, BITCOUNT looks at its range only once it has found the key. Before 7.0, it takes no unit.
local function checkBitRange(key, at, last)
  if at > last or type(redis.pcall('BITCOUNT', key, '', '')) ~= 'number' then
    return
  end
  local hasUnit = last == at + 2 and redis.REDIS_VERSION_NUM
  if hasUnit or last == at + 1 then
    redis.call('GETRANGE', key, ARGV[at], ARGV[at + 1])
  end
  local unit = hasUnit and string.upper(ARGV[last])
  if last ~= at + 1 and unit ~= 'BIT' and unit ~= 'BYTE' then
    error({ err = 'ERR syntax error' })
  end
end

-- The arguments, from ARGV[at] to ARGV[last], are those of Native.read.
return function(context, entry, at, last)
  local command, header = ARGV[at + 1], context.headers[entry.index + 1]
  local subcommand = command == 'object' and string.lower(ARGV[at + 2])
  local uses
  if subcommand == 'idletime' or subcommand == 'freq' then
    uses, header = usesOf(entry, subcommand)
  end
  find(context, entry, header)
  local reply = require('native').read(context, at, last)
  if not entry.value or redis.call('EXISTS', entry.plain) == 1 then
    return reply
  end

  context.size = entry.size
  if reply.err then
    local isTypeFirst = FIELD_TTLS[command] and not redis.VALKEY_VERSION_NUM and string.find(reply.err, '^ERR ')
    return isTypeFirst and not isHash(entry) and entry.value or reply
  elseif command == 'memory' then
    return { #entry.field + entry.size + FRAMING }
  elseif uses then
    return type(uses[entry.hash]) == 'table' and uses[entry.hash] or { uses[entry.hash] }
  elseif subcommand then
    return subcommand == 'refcount' and { 1 } or compactEncoding(entry)
  elseif command == 'hscan' and isHash(entry) then
    -- HSCAN looks at its options only once it has found a hash, so it gets the one that holds the entry.
    redis.call(command, entry.hash, unpack(ARGV, at + 3, last))
  elseif command == 'bitcount' and not isHash(entry) then
    checkBitRange(entry.plain, at + 3, last)
  end
  return entry.value
end
