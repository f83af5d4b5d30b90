-- Finds out whether a leaf or an overflow is one that its bucket does not count as its own.
--
-- KEYS       the bucket, and the hash in question
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3]    the number of the leaf
-- ARGV[4]    'delete' to delete it if so, or 'count'
-- Reply      1 if it was an orphan, else 0
local failure = require('failure')

-- A bucket whose name holds the application's data has no leaves.
local function leavesOf(name)
  local ours, bucket = pcall(require('bucket').load, name)
  if not ours and not string.find(failure(bucket).err, '^' .. PACK_TAKEN) then
    error(bucket, 0)
  end
  return ours and bucket.leaves or 0
end

local ok, reply = pcall(function()
  require('guard').settled(require('settings')(2), KEYS[1])
  if tonumber(ARGV[3]) < leavesOf(KEYS[1]) then
    return 0
  end
  return redis.call(ARGV[4] == 'delete' and 'UNLINK' or 'EXISTS', KEYS[2])
end)
return ok and reply or failure(reply)
