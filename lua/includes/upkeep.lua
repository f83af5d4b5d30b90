-- After a write, updates the TTLs of the twins that the entry has come to or left, and now and then purges one.
-- See expiry.lua. `entry` is as it was before the write, and `hash` is the hash that was written to.
-- `count` is how many entries that hash had, or nil if the write replaced one of them.
local currentTime = inline('now')
local digits = inline('digits')
local extend = inline('extend')
local isDue = inline('is_due')

return function(context, entry, hash, count, deadline)
  local now = currentTime(context)
  local before = entry.hash == hash and entry.deadline

  if deadline and (not before or deadline > before) then
    local text = digits(deadline)
    local failure = extend(hash, count, deadline, text, now)
    if failure then
      error(failure, 0)
    end
  end
  if entry.deadline and (not before or deadline < before) then
    require('expiry').release(context, entry.hash, entry.deadline)
  end

  if count and deadline then
    context.writes = context.writes + 1
    local isTime = isDue(context.writes, count)
    if isTime then
      require('purge_if_due')(context, hash)
    end
  end
end
