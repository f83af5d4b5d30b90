-- Brings grown buckets to format 3: entries with a deadline move from each leaf to its twin. It works on a full server,
-- which is where it is needed. The header says all along where entries may be, so it can stop after any step.
-- Keys, arguments and reply: see includes/walk.lua. The reply's third item has the number of entries moved.
local Bucket = require('bucket')
local Expiry = require('expiry')
local Growth = require('growth')
local Guard = require('guard')
local Hash = require('hash')
local Walk = require('walk')

-- Returns how many entries of the hash it has moved, and how many it has looked at.
local function separate(context, bucket, hash, twin)
  local items = Expiry.purge(context, hash)
  local _, timed = Growth.byKind(items)
  if #timed == 0 then
    return 0, #items / 2
  end
  local fitting, rest = Growth.partition(context, timed, redis.call('HLEN', twin))
  bucket.overflow = bucket.overflow or #rest > 0
  Bucket.save(context, bucket)
  for target, share in pairs({ [twin] = fitting, [twin .. '+'] = rest }) do
    if #share > 0 then
      Hash.each('HSET', target, share)
      Expiry.retime(target, redis.call('HGETALL', target))
    end
  end
  local fields = {}
  for i = 1, #timed, 2 do
    fields[#fields + 1] = timed[i]
  end
  Hash.each('HDEL', hash, fields)
  return #fields, #items / 2
end

return Walk.run(function(context, bucket, position, found)
  if bucket.leaves == 0 or (bucket.version == 3 and not bucket.mixed) then
    return 1
  end
  Guard.passIfFull(context, bucket.bucket)
  Guard.rehearse(context, bucket.bucket)
  bucket.version, bucket.timed = 3, bucket.deadlines
  Bucket.save(context, bucket)
  if not bucket.mixed then
    return 1
  end

  local leaf, cost = Bucket.namesFrom(bucket, position, position)[1], 1
  for _, hash in ipairs({ leaf, leaf .. '+' }) do
    local moved, seen = separate(context, bucket, hash, leaf .. '~')
    found[1], cost = (found[1] or 0) + moved, cost + seen
  end
  local following = Walk.after(bucket, position)
  if not following then
    bucket.mixed = false
    Bucket.save(context, bucket)
  end
  return cost, following
end)
