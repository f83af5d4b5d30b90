-- Runs operations on single keys, in order. One script serves them all, so that losing it from
-- the server's cache delays a client's calls alike and none overtakes another.
--
-- KEYS     the bucket of each operation, then any other names that have to be declared
-- ARGV[1-3]  see includes/settings.lua
-- ARGV[4]  one letter per operation: see includes/operations.lua
-- ARGV[5-] for each operation its field; for s also a value; for a capital, value, flags and operand
-- Reply    one reply or error per operation. It ends early with PACK_MOVING if the slot is moving.
--          If every operation failed alike, that error alone, for ioredis's reconnectOnError to see.
--
-- Lua builds a script's functions anew on every run. So the commonest cases, GET and SET
-- in a bucket with no overflow and no deadlines, are done here, and includes load when needed.
local call, byte, keys, argv = redis.call, string.byte, KEYS, ARGV

local GET, SET, LAST_CAPITAL = 103, 115, 90
local HEADERS_AT_ONCE = 1024

local flags, letters = argv[1], argv[4]
local total = #letters
local replies, done, nextArgument = {}, 0, 5
local headers, headersFrom, headersTo = nil, 0, 0
local Header, settings

local function general(letter, name, header, at)
  Header = Header or require('header')
  local entry = require('entry').find(require('bucket').open(name, header), argv[at])
  return require('operations')[string.char(letter)](entry, argv[at + 1], argv[at + 2], argv[at + 3]) or false
end

local function run()
  local maxEntries, maxBytes = argv[2] + 0, argv[3] + 0
  for i = done + 1, total do
    local letter, name, at = byte(letters, i), keys[i], nextArgument
    nextArgument = at + (letter == SET and 2 or letter <= LAST_CAPITAL and 4 or 1)

    -- MGET tells a header from a hash without an error, and for many buckets in one call.
    if i > headersTo then
      local last = i + HEADERS_AT_ONCE < total and i + HEADERS_AT_ONCE or total
      headers, headersFrom, headersTo = call('MGET', unpack(keys, i, last)), i - 1, last
    end
    local header = Header and Header.rewritten[name] or headers[i - headersFrom]

    local field, hash, room, reply = argv[at], name, maxEntries, nil
    if header and (letter == GET or letter == SET) then
      Header, settings = Header or require('header'), settings or require('settings')
      local leaves, features = Header.decode(name, header)
      hash = features == 0 and not settings.cluster and Header.leafName(name, Header.leafIndex(leaves, field))
      room = settings.crowded
    end

    if hash and letter == GET then
      reply = call('HGET', hash, field)
    elseif hash and letter == SET then
      local value = argv[at + 1]
      if #field <= maxBytes and #value <= maxBytes and call('HLEN', hash) < room then
        call('HSET', hash, field, value)
        reply = 1
      end
    end
    if reply == nil then
      reply = general(letter, name, header, at)
    end
    replies[i], done = reply, i
  end
end

if byte(flags) == byte('w') then
  local ok, caught = pcall(require('whole'), letters)
  if not ok then
    return require('failure')(caught)
  end
end

local alike = 0
while done < total do
  local ok, caught = pcall(run)
  if not ok then
    local failure = require('failure')(caught)
    done = done + 1
    replies[done] = failure
    if alike == done - 1 and failure.err == replies[1].err then
      alike = done
    end
    if alike == total then
      return failure
    elseif string.find(failure.err, '^PACK_MOVING') then
      break
    end
  end
end
return replies
