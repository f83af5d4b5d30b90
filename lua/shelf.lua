-- Works on a shelf: the models of a namespace that one server keeps. See lib/compress/shelves.ts.
--
-- KEYS[1]   a name that leads to the server
-- ARGV[1]   see includes/clock.lua
-- ARGV[2]   see includes/parse_settings.lua
-- ARGV[3]   one of the actions below
-- ARGV[4]   the hash whose fields are the ids of the shelf's models, or '' to do without it
-- ARGV[5-6] what comes before and after the id in a model's name
-- ARGV[7-]  ids. For 'store', one id and the model
local index = ARGV[4] ~= '' and ARGV[4]

local function nameOf(id)
  return ARGV[5] .. id .. ARGV[6]
end

-- The ids that were given or are in the index, each with whether it is in the index.
local function allIds()
  local ids, fields = {}, index and redis.call('HGETALL', index) or {}
  for i = 7, #ARGV do
    ids[ARGV[i]] = false
  end
  for i = 1, #fields, 2 do
    ids[fields[i]] = true
  end
  return ids
end

local actions = {}

-- Replies with each model that is there: its id, 1 if the index has it, and its length.
-- STRLEN counts as a use, so that a full cache keeps the model. EXISTS would not count.
function actions.look()
  local found = {}
  for id, isIndexed in pairs(allIds()) do
    local length = redis.call('STRLEN', nameOf(id))
    found[#found + 1] = length > 0 and { id, isIndexed and 1 or 0, length } or nil
  end
  return found
end

function actions.read()
  return redis.call('MGET', nameOf(ARGV[7]))
end

function actions.store()
  if redis.call('SET', nameOf(ARGV[7]), ARGV[8], 'NX') then
    require('head_start')(nameOf(ARGV[7]))
  end
  if index and redis.call('HSET', index, ARGV[7], '') == 1 then
    require('head_start')(index)
  end
  return 1
end

-- Replies with the ids that it has deleted or found absent.
function actions.drop()
  local ids = {}
  for id in pairs(allIds()) do
    redis.call('UNLINK', nameOf(id))
    ids[#ids + 1] = id
  end
  if index then
    redis.call('UNLINK', index)
  end
  return ids
end

local ok, reply = pcall(function()
  -- In a moving slot, a model on the other node would look absent. A second copy would make its MIGRATE fail.
  if KEYS[1] ~= nameOf(ARGV[7] or '') then
    require('guard').settled(require('settings')(2), KEYS[1])
  end
  return actions[ARGV[3]]()
end)
return ok and reply or require('failure')(reply)
