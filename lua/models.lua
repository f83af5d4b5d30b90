-- Works on the models of a namespace that one server keeps. See lib/compress/copies.ts.
--
-- KEYS[1]    a name that leads to the server
-- ARGV[1]    see includes/clock.lua
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3]    one of the actions below
-- ARGV[4-5]  what comes before and after the id in a model's name
-- ARGV[6-]   ids, unless the action says otherwise
local FIRST = 6

local function nameOf(id)
  return ARGV[4] .. id .. ARGV[5]
end

-- An action that runs this command on each model, and replies with the results.
local function onEach(command)
  return function()
    local replies = {}
    for i = FIRST, #ARGV do
      replies[#replies + 1] = redis.call(command, nameOf(ARGV[i]))
    end
    return replies
  end
end

-- STRLEN counts as a use, so that a full cache keeps the model. EXISTS would not count.
local actions = { lengths = onEach('STRLEN'), drop = onEach('UNLINK') }

function actions.read()
  return redis.call('MGET', nameOf(ARGV[FIRST]))
end

-- Takes an id and the model. Entries depend on it, so the first write is one that a full server allows.
function actions.store()
  redis.pcall('PERSIST', nameOf(ARGV[FIRST]))
  if redis.call('SET', nameOf(ARGV[FIRST]), ARGV[FIRST + 1], 'NX') then
    require('head_start')(nameOf(ARGV[FIRST]))
  end
  return 1
end

-- Takes the arguments of SCAN, which only a script can send to a chosen shard of a proxy.
function actions.scan()
  return redis.call('SCAN', unpack(ARGV, FIRST))
end

local ok, reply = pcall(function()
  -- In a moving slot, a model on the other node would look absent. A second copy would make its MIGRATE fail.
  if KEYS[1] ~= nameOf(ARGV[FIRST]) then
    require('guard').settled(require('settings')(2), KEYS[1])
  end
  return actions[ARGV[3]]()
end)
return ok and reply or require('failure')(reply)
