-- Runs any operation of the entries script, whatever it takes.
local becomesPlain = inline('becomes_plain')
local decide = inline('decide')
local find = inline('find')
local newEntry = inline('new_entry')
local store = inline('store')

local Operate = {}

-- The writes that can end without having sent the server one.
local MAY_CHANGE_NOTHING = {
  del = true,
  delex = true,
  expire = true,
  getdel = true,
  getex = true,
  getset = true,
  increx = true,
  pexpire = true,
  setif = true,
}

local entry = newEntry(nil)

-- The context for the namespace that starts at ARGV[at], whose stored manifest has been read.
function Operate.enter(previous, at, manifest)
  if previous and previous.at == at then
    return previous
  end
  local context = require('enter')(at, manifest)
  if previous then
    context.rehashed, context.expected, context.full = previous.rehashed, previous.expected, previous.full
    context.refusal, context.refusedTie = previous.refusal, previous.refusedTie
    context.isUnusual, context.unpacking, context.replica = previous.isUnusual, previous.unpacking, previous.replica
  end
  return context
end

-- Fails all further operations of the tie that began with this one.
local function refuseTie(context, tiedFrom, failure)
  context.refusal, context.refusedTie, context.isUnusual = failure, tiedFrom, true
end

-- With grow: false, an MSET writes all its keys or none. This checks the run of them from ARGV[first] to ARGV[last].
function Operate.checkRun(previous, at, manifest, first, last, width)
  local context = Operate.enter(previous, at, manifest)
  context.runRefusal, context.runEnd = require('fixed').refusal(context, first, last, width), last
  context.isUnusual = context.isUnusual or context.runRefusal
  return context
end

local function apply(context, name, at, isLast, change, value, deadline, coded)
  if change == 'store' and context.full then
    error(context.full)
  elseif change == 'retime' and not entry.type and context.grow then
    require('guard').passIfFull(context, entry.bucket)
  elseif change ~= 'store' and not isLast and (entry.type or entry.hash) then
    require('guard').noteIfFull(context, entry.type and entry.plain or entry.hash, 'NX')
  end
  local goesPlain = entry.type or (entry.isPlaceholder and require('placeholder').isPinned(context, entry))
  if entry.plain and not goesPlain and change ~= 'remove' then
    goesPlain = becomesPlain(context, entry, change, value)
  end

  if goesPlain then
    context.mayBePlain = true
    require('plain').apply(context, entry, change, value, deadline, name, at)
  elseif change == 'remove' then
    require('remove')(context, entry)
  elseif deadline and deadline > LATEST_DEADLINE and not context.route then
    error({ err = PACK_LATE .. ' deadline' })
  else
    -- A routed command must not fail where Redis would take it. Only an ordinary key can keep the exact deadline.
    deadline = deadline and math.min(deadline, LATEST_DEADLINE)
    store(context, entry, coded and coded ~= '' and not context.lacksModel and coded or value, deadline)
  end
  context.hasChanged = true
end

local function run(context, name, first, width, plain)
  local place, tie = ARGV[first] + 0, context.tie
  local index = place % PLACES
  if context.stale or context.refusedTie == context.tiedFrom or (context.runRefusal and first <= context.runEnd) then
    error(context.stale or context.refusedTie == context.tiedFrom and context.refusal or context.runRefusal)
  elseif context.cluster and (context.route or (tie ~= '' and (context.grow or tie ~= 'bulk'))) then
    require('guard').settled(context, KEYS[math.max(index, 1)])
  end
  if index == 0 and context.unpacking then
    return require('unpacking').around(require('native')[name], context, first + 1, first + width - 1)
  elseif index == 0 then
    return require('native')[name](context, first + 1, first + width - 1)
  end

  entry.bucket, entry.field, entry.hint = KEYS[index], ARGV[first + 1], (place - index) / PLACES
  entry.index, entry.plain, entry.type = index, plain, false
  if name == 'inspect' then
    return require('inspect')(context, entry, first + 2, first + width - 1)
  end
  find(context, entry, context.headers[index + 1])
  if name == 'unpack' or name == 'unpin' then
    return require('unpacking')[name](context, entry, first + 2)
  elseif plain and (context.mayBePlain or context.route ~= 'packed') and redis.call('EXISTS', plain) == 1 then
    local reply = name == 'view' and require('native').read(context, first + 2, first + width - 1)
      or require('plain').find(context, entry, name, first + 2)
    if name == 'view' and entry.value and reply[1] ~= nil and require('ordinary').conflicts(entry, plain) then
      -- A third item has the client warn of it.
      return { reply[1], reply[2] or false, 1 }
    elseif reply then
      return reply
    end
  elseif entry.value and string.byte(entry.value) == HASH_TAG then
    require('plain').requireNoString(name, first + 2)
  end
  context.size = entry.size

  local needsTime = entry.deadline or name == 'psetex' or name == 'pexpire' or name == 'expire' or name == 'getex'
  local now = needsTime and require('now')(context)
  local reply, change, value, deadline, coded = decide(name, first + 2, entry.value, entry.deadline, now)
  if reply == nil then
    reply, change, value, deadline, coded = require('conditional')[name](context, entry, first + 2)
  end
  if not (change and entry.value) and change ~= 'store' and MAY_CHANGE_NOTHING[name] then
    require('guard').requireMaster(context, entry.bucket)
  end
  if change then
    apply(context, name, first + 2, not ARGV[first + width], change, value, deadline, coded)
  end
  return reply or false
end

-- Runs the operation whose `width` arguments start at ARGV[first]. Returns its reply, and whether the script stops.
function Operate.run(context, name, first, width, plain)
  context.size = 0
  local finished, result = pcall(run, context, name, first, width, plain)
  -- The loop of the entries script does not know of these.
  context.isUnusual = context.full or context.refusal or context.runRefusal
  if finished then
    return result
  end

  context.unpacking = nil
  local details = type(result) == 'table' and result.undecided or nil
  local failure = details and { err = PACK_UNDECIDED .. ' value' } or require('failure')(result)
  local code, tie = string.match(failure.err, '^%S+'), context.tie
  local maySendAgain = tie ~= 'queued' and not (tie == 'atomic' and context.hasChanged)
  if code == PACK_MOVING or (maySendAgain and (code == PACK_STALE or code == PACK_UNDECIDED)) then
    return { failure, details }, true
  elseif tie ~= '' and (name == 'permit' or name == 'room' or name == 'unpack') then
    refuseTie(context, context.tiedFrom, failure)
  end
  return failure
end

return Operate
