-- Checks that come before a change, because a script cannot roll back. Each runs once per script.
local leafName = inline('leaf_name')

local Guard = {}

-- A name in the bucket's slot that exists only for moments inside a script.
function Guard.scratch(bucket)
  local name = leafName(bucket, '', '~')
  return name
end

-- Fails while the bucket's slot is moving, because a leaf on the other node would look absent.
-- During a move, both nodes refuse a command on two keys if one is missing, and the scratch key always is.
function Guard.settled(context, bucket)
  if context.cluster and not context.settled then
    redis.call('EXISTS', bucket, Guard.scratch(bucket))
    context.settled = true
  end
end

-- Tries SET, HDEL and UNLINK on a scratch key, which changes nothing. A moving slot, a replica, a full
-- server or a missing ACL right then fails here, and not half-way through a change of several steps.
-- SET comes first, because Redis checks maxmemory only until a script's first write.
function Guard.rehearse(context, bucket)
  if not context.rehearsed then
    Guard.settled(context, bucket)
    local scratch = Guard.scratch(bucket)
    redis.call('SET', scratch, '', 'XX')
    redis.call('HDEL', scratch, '')
    redis.call('UNLINK', scratch)
    context.rehearsed = true
  end
end

-- Redis checks maxmemory only until a script's first write. So before a write that a full server allows, this asks
-- whether the server is full, and keeps the error for later writes that need room. The SET must do nothing:
-- `condition` is 'NX' for a key that exists, or 'XX' for one that does not.
function Guard.noteIfFull(context, key, condition)
  if context.full == nil then
    local answer = redis.pcall('SET', key, '', condition)
    local failure = type(answer) == 'table' and answer.err and require('failure')(answer)
    context.full = failure and string.find(failure.err, '^OOM') and failure or false
    context.replica = failure and string.find(failure.err, '^READONLY') and failure
  end
end

-- A replica refuses a write even if that would change nothing, and a client relies on it to leave a demoted master.
function Guard.requireMaster(context, bucket)
  Guard.noteIfFull(context, Guard.scratch(bucket), 'XX')
  if context.replica then
    error(context.replica)
  end
end

-- Lets the rest of this operation write on a full server, as it has to for a read, a delete or a change of a TTL.
function Guard.passIfFull(context, bucket)
  local scratch = Guard.scratch(bucket)
  Guard.noteIfFull(context, scratch, 'XX')
  if context.full then
    redis.call('HDEL', scratch, '')
  end
end

return Guard
