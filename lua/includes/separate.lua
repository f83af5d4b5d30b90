-- Brings one leaf of a mixed bucket to format 3. Formats 1 and 2 keep entries with a deadline in the leaf itself, and
-- this moves them to its twin. The header says all along where entries may be, so a failure at any step loses nothing.
--
-- The header gets format 3 before the first entry moves. From then on no release, not even one that has yet to see the
-- manifest change, puts a deadline in a leaf of this bucket. So the bucket stops being mixed once every leaf has been
-- here, which `isLast` says. Returns how many entries it has moved, and how many it has looked at.
local Bucket = require('bucket')
local Expiry = require('expiry')
local Growth = require('growth')
local Guard = require('guard')
local Hash = require('hash')

local function moveTimed(context, bucket, hash, twin)
  local items = Expiry.purge(context, hash)
  local _, timed = Growth.byKind(items)
  if #timed == 0 then
    return 0, #items / 2
  end
  local fitting, rest = Growth.partition(context, timed, redis.call('HLEN', twin))
  bucket.timed, bucket.overflow = true, bucket.overflow or #rest > 0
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

return function(context, bucket, leaf, isLast)
  Guard.rehearse(context, bucket.bucket)
  local moved, seen = 0, 0
  for _, hash in ipairs({ leaf, bucket.overflow and leaf .. '+' or nil }) do
    local timed, held = moveTimed(context, bucket, hash, leaf .. '~')
    moved, seen = moved + timed, seen + held
  end
  bucket.mixed = not isLast
  Bucket.save(context, bucket)
  return moved, seen
end
