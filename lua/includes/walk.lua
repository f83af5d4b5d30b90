-- Visits buckets a leaf at a time until a budget is spent, for scripts that cover a namespace.
--
-- KEYS       consecutive buckets
-- ARGV[1]    see clock.lua
-- ARGV[2]    see parse_settings.lua
-- ARGV[3]    where to resume in the first bucket: a leaf's number, or a negated HSCAN cursor
-- ARGV[4]    the budget, in entries
-- Reply      how many buckets are finished, where to resume in the next, and what the visits found
local Bucket = require('bucket')
local Guard = require('guard')

local Walk = {}

Walk.budget = tonumber(ARGV[4])

-- The leaf after this one, or nil. Entries only ever move to higher leaves, so none is missed.
function Walk.after(bucket, index)
  return index + 1 < bucket.leaves and index + 1 or nil
end

local function walk(visit, load)
  local context = require('settings')(2)
  local found, spent, position = {}, 0, tonumber(ARGV[3])
  for i, name in ipairs(KEYS) do
    local bucket = load(name)
    local grown = bucket.leaves > 0
    if grown or context.grow then
      Guard.settled(context, name)
    end
    -- The bucket may have grown, or been emptied, since the position was taken.
    position = grown and math.max(position, 0) or math.min(position, 0)
    -- Past the last leaf there can only be orphans.
    while position and position < math.max(bucket.leaves, 1) do
      if spent >= Walk.budget then
        return { i - 1, position, found }
      end
      local cost, following = visit(context, bucket, position, found)
      spent, position = spent + cost + (grown and 1 or 0), following
    end
    position = 0
  end
  return { #KEYS, 0, found }
end

-- visit(context, bucket, position, found) returns its cost, and the next position or nil at the bucket's end.
-- load(name) may take the place of Bucket.load.
function Walk.run(visit, load)
  require('collect')()
  local ok, reply = pcall(walk, visit, load or Bucket.load)
  return ok and reply or require('failure')(reply)
end

return Walk
