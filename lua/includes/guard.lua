-- Checks that come before a change, because a script cannot roll back. Each runs once per script.
local Header = require('header')
local settings = require('settings')

local Guard = {}

local settled, rehearsed = not settings.cluster, false

-- A name in the bucket's slot that exists only for moments inside a script.
function Guard.scratch(name)
  return Header.leafName(name, '~')
end

-- Fails while the bucket's slot is moving, when a leaf on the other node would look absent.
-- Both nodes refuse a command on two keys of an open slot if one of them is missing.
function Guard.settled(name)
  if not settled then
    redis.call('EXISTS', name, Guard.scratch(name))
    settled = true
  end
end

-- Fails, having changed nothing, where a change of several steps would stop half-way:
-- on a moving slot, a replica or a full server, or without the right to clean up.
-- Redis checks maxmemory only until a script's first write, so SET has to lead.
function Guard.rehearse(name)
  if not rehearsed then
    Guard.settled(name)
    local scratch = Guard.scratch(name)
    redis.call('SET', scratch, '', 'XX')
    redis.call('HDEL', scratch, '')
    redis.call('UNLINK', scratch)
    rehearsed = true
  end
end

return Guard
