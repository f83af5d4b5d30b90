-- Works on a shelf: the models of a namespace that one server keeps. See lib/compress/shelves.ts.
--
-- KEYS[1]   a name that leads to the server
-- ARGV[1]   see includes/clock.lua
-- ARGV[2]   one of the actions below
-- ARGV[3]   the hash whose fields are the ids of the shelf's models, or '' to do without it
-- ARGV[4-5] what comes before and after the id in a model's name
-- ARGV[6-]  ids. For 'store', one id and the model
local index = ARGV[3] ~= '' and ARGV[3]

local function nameOf(id)
  return ARGV[4] .. id .. ARGV[5]
end

-- The ids that were given or are in the index, each with whether it is in the index.
local function allIds()
  local ids, fields = {}, index and redis.call('HGETALL', index) or {}
  for i = 6, #ARGV do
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
  return redis.call('MGET', nameOf(ARGV[6]))
end

function actions.store()
  if redis.call('SET', nameOf(ARGV[6]), ARGV[7], 'NX') then
    require('head_start')(nameOf(ARGV[6]))
  end
  if index and redis.call('HSET', index, ARGV[6], '') == 1 then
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

local ok, reply = pcall(actions[ARGV[2]])
return ok and reply or require('failure')(reply)
