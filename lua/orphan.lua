-- Deletes a leaf or an overflow that its bucket does not count as its own.
--
-- KEYS       the bucket, and the hash in question
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3]    the number of the leaf
-- Reply      1 if it was an orphan, else 0
local Bucket = require('bucket')

local ok, reply = pcall(function()
  require('guard').settled(require('settings')(2), KEYS[1])
  if tonumber(ARGV[3]) < Bucket.load(KEYS[1]).leaves then
    return 0
  end
  return redis.call('UNLINK', KEYS[2])
end)
return ok and reply or require('failure')(reply)
