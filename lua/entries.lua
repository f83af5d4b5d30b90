-- Runs operations on single keys, in order. Every command uses this script.
--
-- KEYS     the bucket of each operation, then any other names that have to be declared
-- ARGV[1]  see includes/clock.lua
-- ARGV[2-] runs of operations: a name from includes/decide.lua, how many there are, how many arguments each has,
--          and those arguments. Each namespace's runs follow the arguments of includes/enter.lua.
--          'tie' and a kind may come before a run. They apply until the next 'tie':
--            ''        separate calls
--            'bulk'    the keys of one call, which a moving slot turns away together
--            'atomic'  the same for a transaction, in which the script does not stop half-way
--            'queued'  the same inside a MULTI, where the script does not stop at all
-- Reply    one reply or error per operation. If all fail with the same error, the reply is that error alone, for
--          ioredis's reconnectOnError to see.
--
-- The script stops at an operation that it cannot run now. Its last reply is then a list of the reason and any
-- details, and the client sends that operation and the later ones again.
local becomesPlain = inline('becomes_plain')
local decide = inline('decide')
local enter = inline('enter')
local find = inline('find')
local newEntry = inline('new_entry')
local store = inline('store')

local replies, done, left, at = {}, 0, 0, 2
local context, name, width, refusal, overwrites
local tie, tiedFrom, bytesRead = '', 0, 0

-- Resumes after the last operation that it began, so an error fails only the operation that raised it.
local function run(headers)
  -- A script stops once it has read this many bytes of large values, which bounds its time and its reply.
  local LARGE, BUDGET = 32768, 1048576
  local argv, keys = ARGV, KEYS
  local entry = newEntry(nil)
  while left > 0 or argv[at] do
    if left == 0 then
      if argv[at] == 'namespace' then
        context, at = enter(context, at)
      end
      if argv[at] == 'tie' then
        tie, tiedFrom, at = argv[at + 1], done + 1, at + 2
      end
      name, left, width, at = argv[at], argv[at + 1] + 0, argv[at + 2] + 0, at + 3
      overwrites = (name == 'set' or name == 'mset') and not context.route
      refusal = context.stale
        or (name == 'mset' and not context.grow and require('fixed').refusal(context, done, left, at))
    end
    local script, first, position = context, at, done + 1
    done, left, at = position, left - 1, first + width
    if refusal then
      error(refusal)
    elseif bytesRead >= BUDGET and tie ~= 'queued' and (tie ~= 'atomic' or position == tiedFrom) then
      error({ err = 'PACK_DEFERRED large' })
    elseif script.cluster and (script.route or (tie ~= '' and (script.grow or tie ~= 'bulk'))) then
      require('guard').settled(script, keys[position])
    end

    entry.bucket, entry.field = keys[position], argv[first]
    entry.plain = script.route and argv[at - 1]
    find(script, entry, headers[position], overwrites)
    entry.type = false
    if entry.plain and redis.call('EXISTS', entry.plain) == 1 then
      require('plain').find(script, entry, name, first + 1)
    end
    if entry.size > LARGE then
      bytesRead = bytesRead + entry.size
    end

    local reply, change, value, deadline, coded = decide(script, entry, name, first + 1)
    if change then
      local needsRoom = change == 'store' or (change == 'retime' and not entry.type)
      if needsRoom and script.full then
        error(script.full)
      elseif not needsRoom and argv[at] and (entry.type or entry.hash) then
        require('guard').noteIfFull(script, entry.type and entry.plain or entry.hash)
      end
      local goesPlain = entry.type
      if entry.plain and not goesPlain and change ~= 'remove' then
        goesPlain = becomesPlain(script, entry, change, value)
      end
      if goesPlain then
        require('plain').apply(script, entry, change, value, deadline)
      elseif change == 'remove' then
        require('remove')(script, entry)
      else
        store(script, entry, coded and coded ~= '' and not script.lacksModel and coded or value, deadline)
      end
    end
    replies[position] = reply or false
  end
end

local headers = redis.pcall('MGET', unpack(KEYS))
if headers.err then
  return require('failure')(headers)
end

local alike = 0
while true do
  local finished, caught = pcall(run, headers)
  if finished then
    return alike > 0 and alike == done and replies[1] or replies
  end
  local undecided = type(caught) == 'table' and caught.undecided or nil
  local failure = undecided and { err = 'PACK_UNDECIDED value' } or require('failure')(caught)
  if require('stops')(failure, tie, done == tiedFrom) then
    replies[done] = { failure, undecided }
    return replies
  end
  replies[done] = failure
  alike = alike == done - 1 and failure.err == replies[1].err and done or alike
end
