-- After a write in a bucket with deadlines, updates the TTL of the hash and now and then purges it. See expiry.lua.
-- `entry` is as it was before the write, and `hash` is the hash that was written to.
-- `count` is how many entries that hash had, or nil if the write replaced one of them.
local currentTime = inline('now')
local digits = inline('digits')
local extend = inline('extend')
local isDue = inline('is_due')

return function(context, entry, hash, count, deadline)
  local now = currentTime(context)
  -- `lifted` is set if the previous write removed a hash's TTL (see Expiry.lift). It holds for this write only.
  local replaced, before, lifted = entry.hash == hash, entry.deadline or math.huge, context.lifted
  if lifted then
    context.lifted = false
  end
  local restores = lifted and deadline and replaced and lifted.hash == hash and lifted.field == entry.field

  -- The hash has to last as long as the entry just written.
  if restores then
    redis.call('PEXPIREAT', hash, require('digits')(math.max(deadline, lifted.latest)))
  elseif not deadline then
    if entry.mixed and (not replaced or entry.deadline) then
      context.lifted = require('expiry').lift(hash, entry)
    end
  elseif not replaced or deadline > before then
    local text = digits(deadline)
    local failure = extend(hash, count, deadline, text, now)
    if failure then
      error(failure, 0)
    end
  end
  if entry.hash and entry.mayExpire and not restores and (not replaced or (deadline and deadline < before)) then
    require('expiry').release(context, entry.hash, entry.deadline)
  end

  if count and (deadline or entry.mixed) then
    context.writes = context.writes + 1
    local isTime = isDue(context.writes, count)
    if isTime then
      require('purge_if_due')(context, hash)
    end
  end
end
