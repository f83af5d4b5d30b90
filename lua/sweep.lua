-- Deletes expired entries, and finds one number: how many. Works on a full server.
-- Keys, arguments and reply: see includes/walk.lua.
local Bucket = require('bucket')
local Expiry = require('expiry')
local Walk = require('walk')

return Walk.run(function(bucket, position, found)
  if not bucket.deadlines then
    return 1
  end
  local cost = 0
  for _, hash in ipairs(Bucket.hashes(bucket, position)) do
    local live, purged = Expiry.purge(hash)
    Expiry.retime(hash, live)
    found[1] = (found[1] or 0) + purged
    cost = cost + #live / 2 + purged
  end
  return cost, Walk.after(bucket, position)
end)
