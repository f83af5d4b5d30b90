-- Removes an entry that has been found. This needs no free memory.
-- In a bucket that has not grown, HDEL has to be the last command. If it empties the bucket while
-- the slot is moving, any further command would fail, although the entry has been removed.
return function(context, entry)
  if not entry.hash then
    return
  end
  if entry.leaves > 0 and context.cluster then
    require('guard').settled(context, entry.bucket)
  end
  redis.call('HDEL', entry.hash, entry.field)
  if entry.deadline then
    require('expiry').release(context, entry.hash, entry.deadline)
  end
end
