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
--   A run of operations: a name, how many arguments each has plus PLACES times their count, and those arguments.
--     An operation starts with its place and its field, and includes/decide.lua lists the rest. The place is
--     the bucket's index in KEYS, plus PLACES times the hint that includes/leaf_index.lua takes.
--     The operations of includes/native.lua have no key, and the place 0.
-- Reply    one reply or error per operation. If all fail with the same error, the reply is that error alone, for
--          ioredis's reconnectOnError to see. The reply of a single operation may also come alone, if it is no list.
--
-- The script stops at an operation that it cannot run now. Its last reply is then a list of the reason and any
-- details, and the client sends that operation and the later ones again. If the client has to decode a value, the
-- details are that value, and then the position and the value of each later 'unpack' that finds one.
--
-- Making a table or a function costs about as much as a Redis command, so the loop below makes none. It finishes the
-- common operations itself where they need at most one HSET. At anything else, including any error, it has changed
-- nothing yet, and hands the whole operation to includes/operate.lua. Both use the same includes.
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

local keys, replies, done, at = KEYS, nil, 0, 1
local now, writes, bytesRead, isSettled, failures
-- The position of an EXPIRE that the write before it has already applied.
local applied
-- Operations that follow each other mostly have the same flags and the same deadline.
local lastMarks, version, overflow, mixed, timed, onlyTimed, takesCoded
local lastDeadline, lastBytes, lastDigits
-- What operate.lua remembers, once it has been needed, and the last reply if the script has stopped.
local context, stop

-- The namespace.
local spaceAt, manifest, isUsual, mayStore, plainAt, mayBePlain
local maxEntries, maxBytes, crowded
local cluster, route, limits = parseSettings(ARGV[2])
-- The tie.
local tie, tiedFrom, hasChanged = '', 0, false

-- Reading the first manifest along with the buckets saves a command. On a Cluster it may be on another node by now.
local headers = redis.pcall('MGET', not cluster and ARGV[3] ~= '' and ARGV[3] or keys[1], unpack(keys))
if headers.err then
  return require('failure')(headers)
end

while ARGV[at] do
  if at == 1 or ARGV[at] == 'namespace' then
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
  end
  if ARGV[at] == 'tie' then
    tie, tiedFrom, hasChanged, at = ARGV[at + 1], done + 1, false, at + 2
  end

  local name, size = ARGV[at], ARGV[at + 1] + 0
  local width = size % PLACES
  local last = at + 1 + (size - width) / PLACES * width
  local isRead = name == 'get' or name == 'view' or name == 'mget'
  local isCommon, readsValue, isTimed, overwrites, ahead = isUsual and not stop, true, false, false, false
  if not isRead then
    isTimed = name == 'pexpire' or name == 'psetex' or name == 'expire' or name == 'getex'
    overwrites = not isTimed and (name == 'set' or name == 'mset')
    readsValue = not overwrites and name ~= 'psetex'
    local isOther = isTimed or overwrites or name == 'incrby' or name == 'pttl' or name == 'exists'
    isCommon = (isCommon and isOther) or (isUsual and name == 'unpack')
    if overwrites or name == 'incrby' then
      ahead = lifetimeAhead(last, width)
    end
    if overwrites and name == 'mset' and ARGV[spaceAt + 1] % 4 < 2 then
      context = require('operate').checkRun(context, spaceAt, manifest, at + 2, last, width)
    end
  end

  for first = at + 2, last, width do
    local place, field, reply = ARGV[first] + 0, ARGV[first + 1], nil
    local index = place % PLACES
    local bucket, header, plain = keys[index], headers[index + 1], false
    done = done + 1
    if route and index > 0 then
      plainAt = plainAt + 1
      plain = ARGV[plainAt]
    end
    if bytesRead and bytesRead >= BUDGET and tie ~= 'queued' and (tie ~= 'atomic' or done == tiedFrom) then
      replies[done] = not stop and { { err = PACK_DEFERRED .. ' large' } } or nil
      return replies
    end

    -- A `break` with no reply leaves the operation to operate.lua.
    repeat
      if done == applied then
        reply = 1
        break
      elseif not isCommon or (context and context.isUnusual) then
        -- A native command needs no context if nothing follows it, and nothing has asked whether the server is full.
        local isNative = name == 'store' or name == 'write' or name == 'read'
        if isNative and isUsual and not context and (isSettled or not cluster) and not ARGV[first + width] then
          reply, failures = require('native').read(nil, first + 1, last), true
        end
        break
      elseif cluster and not isSettled and (header or route or tie ~= '') then
        -- See Guard.settled.
        local scratch = leafName(bucket, '', '~')
        isSettled = (header or route) and type(redis.pcall('EXISTS', bucket, scratch)) == 'number'
        if not isSettled then
          break
        end
      end
      if mayBePlain and name ~= 'unpack' and redis.pcall('EXISTS', plain) ~= 0 then
        local value = name == 'get' and redis.pcall('GET', plain)
        -- A value that starts like a coded one needs escaping, and a large one counts against the budget.
        if type(value) == 'string' and #value <= LARGE and (string.byte(value) or 0) < ESCAPE then
          reply = value
        end
        break
      end

      local leaves, marks = parseHeader(header)
      if marks ~= lastMarks then
        lastMarks = marks
        version, overflow, mixed, timed, onlyTimed, takesCoded = parseFlags(marks or 0)
      end
      if not version then
        break
      end
      local leaf = leafOf(bucket, leaves, field, (place - index) / PLACES, timed and '~' or '')
      local stored, hash, lasting = false, false, not timed and leaf
      -- A bucket that has not grown has no deadlines and no overflow to update, so a SET need not search it twice.
      if header or route or not overwrites then
        stored, hash = search(leaf, overflow, field)
      end
      if not stored and timed and not onlyTimed then
        lasting = string.sub(leaf, 1, -2)
        stored, hash = search(lasting, overflow, field)
      end
      local found, before = stored, false
      if not stored then
        hash = false
      elseif #stored == 0 and stored ~= '' then
        -- It is an error.
        break
      elseif timed or mixed then
        before = deadlineOf(stored)
      end
      if not now and (before or isTimed or ahead) then
        now, writes = clock(ARGV[1])
        if not now then
          break
        end
      end
      local length = stored and #stored or 0
      if length > LARGE then
        bytesRead = (bytesRead or 0) + length
      end
      if before then
        found = before >= now and (not readsValue or string.sub(stored, 8))
      end
      if found == PLACEHOLDER then
        found = false
        if name ~= 'unpack' then
          break
        end
      elseif isRead then
        reply = found
        break
      end

      if name == 'unpack' then
        if not found then
          reply = ARGV[first + 4] == '' and 1 or nil
        elseif stop then
          stop[#stop + 1], stop[#stop + 2] = done, found
        end
        break
      elseif name == 'getex' and found and string.byte(found) == HASH_TAG then
        break
      end

      local answer, change, value, deadline, coded = decide(name, first + 2, found, before, now)
      local looksAhead = ahead and not deadline and not bytesRead and first + width > last
      if looksAhead then
        deadline = now + ahead
      end
      if not change then
        reply = answer
        break
      elseif change == 'remove' or not mayStore or (deadline and deadline > LATEST_DEADLINE) then
        break
      elseif route and not found and not (route == 'packed' and ARGV[spaceAt + 2] ~= '') then
        -- See becomes_plain.lua.
        local trustedUntil = route == 'packed' and ARGV[spaceAt + 3] + 0
        if not (trustedUntil and now and now <= trustedUntil) then
          break
        end
      end
      -- See upkeep.lua. A hash's TTL needs a look at its other entries if a deadline gets earlier or goes, and in a
      -- hash with both kinds of entry also for any write that involves an entry with no deadline.
      local isFlagged = takesKind(deadline, version, mixed, timed, onlyTimed)
      if before then
        isFlagged = isFlagged and deadline and deadline >= before and not (timed and lasting)
      elseif mixed then
        isFlagged = isFlagged and deadline and not hash
      end
      if not isFlagged or (route and #value > LARGE) then
        break
      end
      -- An entry that gets its first deadline moves to its leaf's twin.
      local movesFrom = deadline and not before and hash

      value = coded and coded ~= '' and coded or value
      if deadline and deadline ~= lastDeadline then
        lastDeadline = deadline
        lastBytes = deadlineBytes(deadline)
        -- Redis writes a number's digits quicker than Lua does, but some versions give a round one an exponent.
        lastDigits = deadline
        if deadline % 10 == 0 then
          lastDigits = digits(deadline)
        end
      end
      if not maxEntries then
        maxEntries, maxBytes, crowded = parseLimits(limits)
      end
      local target, item, isReady, count = destination(
        deadline and leaf or lasting, leaves, overflow, takesCoded, not movesFrom and hash, length,
        field, value, deadline and lastBytes, maxEntries, maxBytes, crowded
      )
      local added = isReady and redis.pcall('HSET', target, field, item)
      if added ~= 0 and added ~= 1 then
        break
      end

      reply, hasChanged, applied = answer, true, looksAhead and done + 1
      if deadline then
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
        reply = failure and require('failure')(failure) or reply
        failures = failures or failure
      end
    until true

    if not replies then
      if reply ~= nil and not failures and not ARGV[first + width] then
        return reply
      end
      replies = {}
    end
    if reply == nil and not stop then
      local operate = require('operate')
      context = operate.enter(context, spaceAt, manifest)
      context.now, context.writes, context.lacksModel, context.settled = now, writes, not mayStore, isSettled
      context.headers, context.tie, context.tiedFrom = headers, tie, tiedFrom
      context.hasChanged, context.mayBePlain = hasChanged, mayBePlain
      local stops
      reply, stops = operate.run(context, name, first, width, plain)
      if stops then
        replies[done] = reply
        if not reply[2] then
          return replies
        end
        stop, isCommon = reply, isCommon and name == 'unpack'
      end
      now, writes, isSettled, failures = context.now, context.writes, context.settled, true
      hasChanged, mayBePlain = context.hasChanged, route and context.mayBePlain
      bytesRead = context.size > LARGE and (bytesRead or 0) + context.size or bytesRead
    end
    if not stop then
      replies[done] = reply
    end
  end
  at = last + 1
end

if failures then
  return require('common_failure')(replies) or replies
end
return done > 1 and replies or replies[1]
