-- Runs operations on single keys, in order. One script serves them all, so that losing it from
-- the server's cache delays a client's calls alike and none overtakes another.
--
-- KEYS       the bucket of each operation, then any other names that have to be declared
-- ARGV[1-3]  see includes/settings.lua
-- ARGV[4]    one letter per operation: see includes/operations.lua
-- ARGV[5-]   for each operation its field; for s also a value; for a capital, value, flags and operand
-- Reply      a list of one reply or error per operation, which ends early with PACK_MOVING if the slot
--            is moving. A lone reply comes bare. So does an error that every operation gave, for
--            ioredis's reconnectOnError to see.
--
-- Lua builds a script's functions anew on every run, which takes longer than the work of one call.
-- So the loop below does the commonest GETs and SETs by itself. It leaves whatever is unusual,
-- errors included, to includes/general.lua, which is loaded only then.
local try, byte, type, keys, argv = redis.pcall, string.byte, type, KEYS, ARGV

local GET, SET, LAST_CAPITAL, WHOLE, ON_CLUSTER = 103, 115, 90, 119, 99
local HEADER_START, HAS_OVERFLOWS, HAS_DEADLINES, DEADLINE_TAG = '\255PKH\1', 1, 2, 249
local HEADERS_AT_ONCE, CROWDED = 1024, 128

local letters = argv[4]
local total = #letters
local replies = total ~= 1 and {}
local at, alike, headersFrom, headersTo = 5, 0, 0, 0
local headers, rewritten, leafIndex, maxEntries, maxBytes

local firstFlag, secondFlag = byte(argv[1], 1, 2)
local onCluster = firstFlag == ON_CLUSTER or secondFlag == ON_CLUSTER
if firstFlag == WHOLE then
  local ok, caught = pcall(require('whole'), letters)
  if not ok then
    return require('failure')(caught)
  end
end

for i = 1, total do
  -- MGET tells a header from a hash without an error, and for many buckets in one call.
  if i > headersTo then
    headersFrom, headersTo = i - 1, i + HEADERS_AT_ONCE < total and i + HEADERS_AT_ONCE or total
    headers = total == 1 and try('MGET', keys[1]) or try('MGET', unpack(keys, i, headersTo))
    if headers.err then
      return require('failure')(headers)
    end
  end
  local letter, name, field = byte(letters, i), keys[i], argv[at]
  local header = rewritten and rewritten[name] or headers[i - headersFrom]

  -- `alone` says that the entry is in this hash or nowhere, and that no TTL needs upkeep.
  local hash, alone, features, reply = name, true, 0, nil
  if header then
    hash = nil
    if (letter == GET or letter == SET) and #header == 10 then
      local start, leaves
      start, features, leaves = struct.unpack('>c5BI4', header)
      if start == HEADER_START and features <= 3 and leaves > 0 then
        leafIndex = leafIndex or require('leaf_index')
        hash = name .. '{' .. name .. '}' .. leafIndex(leaves, field)
        alone = features == 0 and not onCluster
      end
    end
  end

  if hash and letter == GET then
    reply = try('HGET', hash, field)
    if not reply and features % 2 == HAS_OVERFLOWS then
      reply = try('HGET', hash .. '+', field)
    end
    if (reply and reply.err) or (not reply and header and onCluster) then
      reply = nil
    elseif reply and features >= HAS_DEADLINES and byte(reply) == DEADLINE_TAG then
      reply = require('deadline').unwrap(reply)
    end
  elseif hash and letter == SET and alone then
    if not maxEntries then
      maxEntries, maxBytes = argv[2] + 0, argv[3] + 0
    end
    local value, count = argv[at + 1], try('HLEN', hash)
    if #field <= maxBytes and #value <= maxBytes and type(count) == 'number' and count < maxEntries then
      local roomy = not header or (count < CROWDED and count + 1 <= maxEntries / 2)
      if (roomy or try('HEXISTS', hash, field) == 1) and type(try('HSET', hash, field, value)) == 'number' then
        reply = 1
      end
    end
  end

  local failed
  if reply == nil then
    rewritten = require('header').rewritten
    reply, failed = require('general')(letter, name, header, at)
  end
  if not replies then
    return reply
  end
  replies[i] = reply
  if failed then
    alike = alike == i - 1 and reply.err == replies[1].err and i or alike
    if alike == total then
      return reply
    elseif string.find(reply.err, '^PACK_MOVING') then
      break
    end
  end
  at = at + (letter == SET and 2 or letter <= LAST_CAPITAL and 4 or 1)
end
return replies
