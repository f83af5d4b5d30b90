-- Runs operations on single keys, in order. Every command uses this script.
--
-- KEYS     the buckets, each once, then any other names that have to be declared
-- ARGV[1]  see includes/clock.lua
-- ARGV[2-] a list of the following, which starts with a namespace:
--   A namespace, as includes/enter.lua reads it, after the word 'namespace' unless it is the first. Under a route,
--     a count and that many names follow: for each operation on a key of the namespace, the name that the key has
--     while it is an ordinary one.
--   'tie' and a kind, which apply until the next 'tie':
--     ''        separate calls
--     'bulk'    the keys of one call, which a moving slot turns away together
--     'atomic'  the same for a transaction, in which the script does not stop once it has changed something
--     'queued'  the same inside a MULTI, where the script does not stop at all
--   'rights', a count and that many words of a command. Until the next 'rights', each operation fails unless the user
--     may run that command.
--   A run of operations: a name, how many arguments each has plus PLACES times their count, and those arguments.
--     An operation starts with its place and its field, and includes/decide.lua lists the rest. The place is
--     the bucket's index in KEYS, plus PLACES times the hint that includes/leaf_index.lua takes.
--     The operations of includes/native.lua have no key, and the place 0.
-- Reply    one reply or error per operation. If all fail with the same error, the reply is that error alone.
--          The reply of a single operation may also come alone, if it is no list.
--
-- The script stops at an operation that it cannot run now. Its last reply is then a list of the reason and any
-- details, and the client sends that operation and the later ones again. If the client has to decode a value, the
-- details are that value, and then the position and the value of each later 'unpack' that finds one.
--
-- Start reading at the loop at the end. Making a table or a function costs about as much as a Redis command, so that
-- loop makes none, and every function here is inlined. A function whose name starts with `try` either finishes an
-- operation and returns its reply, or changes nothing and returns nil. Together they cover the common operations that
-- need at most one HSET. Everything else, and every error, is left to includes/operate.lua.
local clock = inline('clock')
local deadlineBytes = inline('deadline_bytes')
local deadlineOf = inline('deadline_of')
local decide = inline('decide')
local destination = inline('destination')
local digits = inline('digits')
local extend = inline('extend')
local isDue = inline('is_due')
local leafName = inline('leaf_name')
local leafOf = inline('leaf_of')
local lifetimeAhead = inline('lifetime_ahead')
local parseFlags = inline('parse_flags')
local parseHeader = inline('parse_header')
local parseLimits = inline('parse_limits')
local parseSettings = inline('parse_settings')
local search = inline('search')
local takesKind = inline('takes_kind')

-- A script stops once it has read BUDGET bytes of LARGE values, which bounds its time and its reply.
local LARGE, BUDGET = 32768, 1048576

-- The script. It has read the arguments before ARGV[at], and `done` counts the operations that it has begun.
local keys, replies, done, at = KEYS, nil, 0, 1
local now, writes, bytesRead, isSettled, mayHaveFailed
-- The position of an EXPIRE that the write before it has already applied.
local applied
-- What operate.lua remembers, once it has been needed, and the last reply if the script has stopped.
local context, stop
-- The namespace.
local spaceAt, manifest, isUsual, mayStore, plainAt, mayBePlain
local maxEntries, maxBytes, crowded
-- The run. Its arguments end at ARGV[last].
local name, width, last, isCommon, isRead, readsValue, isTimed, overwrites, ahead
-- The flags of the latest header, and the latest deadline. Operations that follow each other mostly share them.
local lastMarks, version, overflow, mixed, timed, onlyTimed, takesCoded
local lastDeadline, lastBytes, lastDigits
-- The tie.
local tie, tiedFrom, hasChanged = '', 0, false
-- What each operation fails with, while the user lacks the rights.
local denial

local cluster, route, limits = parseSettings(ARGV[2])

-- Reading the first manifest along with the buckets saves a command. On a Cluster it may be on another node by now.
local headers = redis.pcall('MGET', not cluster and ARGV[3] ~= '' and ARGV[3] or keys[1], unpack(keys))
if headers.err then
  return require('failure')(headers)
end

-- Reads the namespace at ARGV[at]. It is usual if its stored manifest is the one that the client expects.
local beginNamespace = inline(function()
  if at > 1 then
    cluster, route, limits = parseSettings(ARGV[at + 1])
    maxEntries = nil
  end
  local manifestName, expected = ARGV[at + 2], ARGV[at + 3]
  if manifestName == '' then
    isUsual = true
  else
    -- This also counts as a use, which keeps a full cache from evicting the manifest.
    manifest = at == 1 and not cluster and headers[1] or redis.pcall('MGET', manifestName)[1]
    isUsual = manifest and string.find(manifest, expected, 1, true) == 1
  end
  spaceAt, mayStore, mayBePlain, at = at, true, false, at + 4
  if ARGV[at] == 'model' then
    local length = redis.pcall('STRLEN', ARGV[at + 1])
    mayStore, at = length ~= 0 and type(length) == 'number', at + 2
  end
  if route then
    plainAt, at = at, at + 1 + ARGV[at]
    local mayAsk = route == 'packed' and at > plainAt + 1 and at < plainAt + 4000
    mayBePlain = not mayAsk or redis.pcall('EXISTS', unpack(ARGV, plainAt + 1, at - 1)) ~= 0
  end
end)

-- Reads the start of the run at ARGV[at]. It is common if `tryEntry` knows its operation.
local beginRun = inline(function()
  local size = ARGV[at + 1] + 0
  name, width = ARGV[at], size % PLACES
  last = at + 1 + (size - width) / PLACES * width
  isRead = name == 'get' or name == 'view' or name == 'mget'
  isCommon, readsValue, isTimed, overwrites, ahead = isUsual and not stop, true, false, false, false
  if isRead then
    return
  end
  isTimed = name == 'pexpire' or name == 'psetex' or name == 'expire' or name == 'getex'
  overwrites = not isTimed and (name == 'set' or name == 'mset')
  readsValue = not overwrites and name ~= 'psetex'
  local isOther = isTimed or overwrites or name == 'incrby' or name == 'pttl' or name == 'exists'
  isCommon = (isCommon and isOther) or (isUsual and name == 'unpack')
  if overwrites or name == 'incrby' then
    ahead = lifetimeAhead(last, width)
  end
  if overwrites and name == 'mset' and ARGV[spaceAt + 1] % ROUTE_PLAIN < MAY_GROW then
    context = require('operate').checkRun(context, spaceAt, manifest, at + 2, last, width)
  end
end)

-- Looks for a field. Returns the listpack for an entry with a deadline, and the one for an entry with none, or false if
-- it has not had to name that. Then come what HGET gave, and the hash that has the entry or false.
local locate = inline(function(bucket, header, leaves, field, hint)
  local leaf = leafOf(bucket, leaves, field, hint, timed and '~' or '')
  local stored, hash, lasting = false, false, not timed and leaf
  -- A bucket that has not grown has no deadlines and no overflow to update, so a SET need not search it twice.
  if header or route or not overwrites then
    stored, hash = search(leaf, overflow, field)
  end
  if not stored and timed and not onlyTimed then
    lasting = string.sub(leaf, 1, -2)
    stored, hash = search(lasting, overflow, field)
  end
  return leaf, lasting, stored, stored and hash
end)

-- Returns the value in what HGET gave, and its deadline. The value is false if it is absent or has expired, may be true
-- if the operation does not read it, and is nil if HGET or the clock has failed.
local valueOf = inline(function(stored)
  local length, deadline = stored and #stored or 0, false
  if length == 0 and stored and stored ~= '' then
    return nil
  elseif stored and (timed or mixed) then
    deadline = deadlineOf(stored)
  end
  if not now and (deadline or isTimed or ahead) then
    now, writes = clock(ARGV[1])
    if not now then
      return nil
    end
  end
  if length > LARGE then
    bytesRead = (bytesRead or 0) + length
  end
  if deadline then
    return deadline >= now and (not readsValue or string.sub(stored, 8)), deadline
  end
  return stored, false
end)

-- Whether nothing but a lack of room can keep this value from being packed. `before` is the entry's deadline so far.
local isSimpleWrite = inline(function(found, before, value, deadline)
  if not mayStore or (deadline and deadline > LATEST_DEADLINE) or (route and #value > LARGE) then
    return false
  elseif before and not (deadline and deadline >= before) then
    -- A deadline that goes or gets earlier may shorten the TTL of its hash.
    return false
  elseif route and not found and not (route == 'packed' and ARGV[spaceAt + 2] ~= '') then
    -- See becomes_plain.lua.
    if not (route == 'packed' and now and now <= ARGV[spaceAt + 3] + 0) then
      return false
    end
  end
  return takesKind(deadline, version, mixed, timed, onlyTimed)
end)

-- Makes `lastBytes` and `lastDigits` those of this deadline.
local encodeDeadline = inline(function(deadline)
  lastDeadline, lastDigits = deadline, deadline
  lastBytes = deadlineBytes(deadline)
  -- Redis writes a number's digits quicker than Lua does, but some versions give a round one an exponent.
  if deadline % 10 == 0 then
    lastDigits = digits(deadline)
  end
end)

-- Stores a value if its hash has room. `hash` and `size` are where the entry is now, and how many bytes it has there.
-- Returns the hash that it wrote to and the count that destination.lua gives, or false if it has changed nothing.
local put = inline(function(leaf, leaves, hash, size, field, value, deadline)
  if deadline and deadline ~= lastDeadline then
    encodeDeadline(deadline)
  end
  if not maxEntries then
    maxEntries, maxBytes, crowded = parseLimits(limits)
  end
  local target, item, isReady, count = destination(
    leaf, leaves, overflow, takesCoded, hash, size, field, value, deadline and lastBytes, maxEntries, maxBytes, crowded
  )
  local added = isReady and redis.pcall('HSET', target, field, item)
  return (added == 0 or added == 1) and target, count
end)

-- Does what store.lua does after it has written an entry with a deadline to `target`. An entry that had no deadline
-- before is deleted from the hash `movesFrom`. Returns the first error, if there is one.
local finishTimedWrite = inline(function(target, count, field, before, deadline, movesFrom)
  local failure
  if not before or deadline > before then
    failure = extend(target, count, deadline, lastDigits, now)
  end
  if movesFrom then
    local removed = redis.pcall('HDEL', movesFrom, field)
    failure = failure or (removed ~= 1 and removed)
  end
  if count then
    writes = writes + 1
    local isTime = isDue(writes, count)
    failure = failure or (isTime and select(2, pcall(require('purge_if_due'), { now = now }, target)))
  end
  return failure
end)

-- An operation that may change an entry. Its parameters are what `locate` and `valueOf` have found.
local tryChange = inline(function(first, field, leaves, leaf, lasting, stored, hash, found, before)
  local reply, change, value, deadline, coded = decide(name, first + 2, found, before, now)
  if not change then
    -- A change of a TTL that does nothing has yet to find out whether the server is a replica.
    return (hasChanged or not isTimed) and reply or nil
  end
  local looksAhead = ahead and not deadline and not bytesRead and first + width > last
  if looksAhead then
    deadline = now + ahead
  end
  local isSimple = change ~= 'remove'
  if isSimple then
    isSimple = isSimpleWrite(found, before, value, deadline)
  end
  if not isSimple then
    return nil
  end

  -- An entry that gets its first deadline moves to its leaf's twin.
  local movesFrom = deadline and not before and hash
  value = coded and coded ~= '' and coded or value
  local target, count =
    put(deadline and leaf or lasting, leaves, not movesFrom and hash, stored and #stored or 0, field, value, deadline)
  if not target then
    return nil
  end
  hasChanged, applied = true, looksAhead and done + 1
  if deadline then
    local failure = finishTimedWrite(target, count, field, before, deadline, movesFrom)
    if failure then
      mayHaveFailed, reply = true, require('failure')(failure)
    end
  end
  return reply
end)

-- An 'unpack' is done if nothing is packed, and it needs no pin and no new placeholder. It stops the script if the
-- client has yet to decode the value. Once the script has stopped, it adds to the details.
local tryUnpack = inline(function(first, found)
  if not found or found == PLACEHOLDER then
    return ARGV[first + 4] ~= 'pin' and (found or ARGV[first + 5] == '') and 0 or nil
  elseif stop then
    stop[#stop + 1], stop[#stop + 2] = done, found
  elseif ARGV[first + 2] == '' and not (mayBePlain or hasChanged or tie == 'queued') then
    local tag, nextTag = string.byte(found, 1, 2)
    if ((tag == HASH_TAG and nextTag or tag) or 0) > ESCAPE then
      stop, mayHaveFailed, replies = { { err = PACK_UNDECIDED .. ' value' }, found }, true, replies or {}
      replies[done] = stop
    end
  end
  return nil
end)

-- An operation on a packed entry, or on a key that is absent.
local tryEntry = inline(function(first, bucket, header, hint)
  local leaves, marks = parseHeader(header)
  if marks ~= lastMarks then
    lastMarks = marks
    version, overflow, mixed, timed, onlyTimed, takesCoded = parseFlags(marks or 0)
  end
  if not version then
    return nil
  end
  local field = ARGV[first + 1]
  local leaf, lasting, stored, hash = locate(bucket, header, leaves, field, hint)
  local found, before = valueOf(stored)
  if isRead and found ~= PLACEHOLDER then
    return found
  elseif found ~= nil and name == 'unpack' then
    return tryUnpack(first, found)
  elseif found == nil or found == PLACEHOLDER or (name == 'getex' and found and string.byte(found) == HASH_TAG) then
    return nil
  end
  return tryChange(first, field, leaves, leaf, lasting, stored, hash, found, before)
end)

-- A GET of a routed key that is an ordinary one.
local tryOrdinary = inline(function(plain)
  local value = name == 'get' and redis.pcall('GET', plain)
  -- A value that starts like a coded one needs escaping, and a large one counts against the budget.
  return type(value) == 'string' and #value <= LARGE and (string.byte(value) or 0) < ESCAPE and value or nil
end)

-- A native command needs no context if nothing follows it, and nothing has asked whether the server is full.
local tryNative = inline(function(first)
  local isNative = name == 'store' or name == 'write' or name == 'read'
  if context or stop or not (isNative and isUsual and (isSettled or not cluster) and not ARGV[first + width]) then
    return nil
  end
  mayHaveFailed = true
  return require('native').read(nil, first + 1, last)
end)

-- The operation whose arguments start at ARGV[first]. Under a route, `plain` is its key's ordinary name.
local tryOperation = inline(function(first, index, hint, plain)
  if done == applied then
    return 1
  elseif not isCommon or (context and context.isUnusual) then
    return tryNative(first)
  end
  local bucket, header = keys[index], headers[index + 1]
  if cluster and not isSettled and (header or route or tie ~= '') then
    -- See Guard.settled.
    local scratch = leafName(bucket, '', '~')
    isSettled = (header or route) and type(redis.pcall('EXISTS', bucket, scratch)) == 'number'
    if not isSettled then
      return nil
    end
  end
  if mayBePlain and name ~= 'unpack' and redis.pcall('EXISTS', plain) ~= 0 then
    return tryOrdinary(plain)
  end
  return tryEntry(first, bucket, header, hint)
end)

-- Has operate.lua run an operation, and shares the script's state with it. Returns the reply, and whether to stop.
local runInFull = inline(function(first, plain)
  local operate = require('operate')
  context = operate.enter(context, spaceAt, manifest)
  context.now, context.writes, context.lacksModel, context.settled = now, writes, not mayStore, isSettled
  context.headers, context.tie, context.tiedFrom = headers, tie, tiedFrom
  context.hasChanged, context.mayBePlain = hasChanged, mayBePlain
  local reply, stops = operate.run(context, name, first, width, plain)
  now, writes, isSettled, mayHaveFailed = context.now, context.writes, context.settled, true
  hasChanged, mayBePlain = context.hasChanged, route and context.mayBePlain
  bytesRead = context.size > LARGE and (bytesRead or 0) + context.size or bytesRead
  return reply, stops
end)

while ARGV[at] do
  if at == 1 or ARGV[at] == 'namespace' then
    beginNamespace()
  end
  if ARGV[at] == 'tie' then
    tie, tiedFrom, hasChanged, at = ARGV[at + 1], done + 1, false, at + 2
  end
  if ARGV[at] == 'rights' then
    local first = at + 2
    at = first + ARGV[at + 1]
    denial = at > first and require('denial')(first, at - 1)
    mayHaveFailed = mayHaveFailed or denial
  end
  beginRun()

  for first = at + 2, last, width do
    local place, plain = ARGV[first] + 0, false
    local index = place % PLACES
    done = done + 1
    if route and index > 0 then
      plainAt = plainAt + 1
      plain = ARGV[plainAt]
    end
    if bytesRead and bytesRead >= BUDGET and tie ~= 'queued' and (tie ~= 'atomic' or done == tiedFrom) then
      replies[done] = not stop and { { err = PACK_DEFERRED .. ' large' } } or nil
      return replies
    end

    local reply = denial
    if not denial then
      reply = tryOperation(first, index, (place - index) / PLACES, plain)
    end
    if not replies then
      -- The only operation of a script needs no list of replies.
      if reply ~= nil and not mayHaveFailed and not ARGV[first + width] then
        return reply
      end
      replies = {}
    end
    if reply == nil and not stop then
      local stops
      reply, stops = runInFull(first, plain)
      if stops then
        replies[done] = reply
        if not reply[2] then
          return replies
        end
        -- The client has a value to decode. The rest of the loop only collects the values of later 'unpack's.
        stop, isCommon = reply, isCommon and name == 'unpack'
      end
    end
    if not stop then
      replies[done] = reply
    end
  end
  at = last + 1
end

-- A step of a kilobyte for every four operations. See includes/collect.lua.
collectgarbage('step', done / 4)
if mayHaveFailed then
  return require('common_failure')(replies) or replies
end
return done > 1 and replies or replies[1]
