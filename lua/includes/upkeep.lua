-- After a write in a bucket with deadlines, updates the TTL of the hash and now and then purges it. See expiry.lua.
-- `entry` is as it was before the write, and `hash` is the hash that was written to.
-- `count` is how many entries that hash had, or nil if the write replaced one of them.
local currentTime = inline('now')
local digits = inline('digits')
local extend = inline('extend')
local isDue = inline('is_due')

return function(context, entry, hash, count, deadline)
  local now = currentTime(context)
  local replaced, before = entry.hash == hash, entry.deadline or math.huge

  -- The hash has to last as long as the entry just written.
  if not deadline then
    if entry.mixed and (not replaced or entry.deadline) then
      redis.call('PERSIST', hash)
    end
  elseif not replaced or deadline > before then
    local text = digits(deadline)
    local failure = extend(hash, count, deadline, text, now)
    if failure then
      error(failure, 0)
    end
  end
  if entry.hash and entry.mayExpire and (not replaced or (deadline and deadline < before)) then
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
