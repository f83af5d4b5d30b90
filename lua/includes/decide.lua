-- What each common operation does with an entry, given its value and its deadline, or false for none. The operation's
-- arguments after the field start at ARGV[at]. `now` is needed if there is a deadline, or the operation takes a time.
--
-- Returns the reply, and what to change: nothing, 'remove', 'retime' for the same value with another deadline,
-- or 'store'. The last two are followed by the value, the deadline, and perhaps the value in coded form.
-- Returns nothing for what is left to conditional.lua.
local deadlineFor = inline('deadline_for')
local digits = inline('digits')

return function(name, at, found, old, now)
  if name == 'get' or name == 'mget' or name == 'view' then
    return found
  elseif name == 'psetex' then -- value, coded value, milliseconds
    return 1, 'store', ARGV[at], now + ARGV[at + 2], ARGV[at + 1]
  elseif name == 'pexpire' then -- milliseconds, more than 0
    return found and 1 or 0, found and 'retime', found, now + ARGV[at]
  elseif name == 'set' or name == 'mset' then -- value, coded value
    return 1, 'store', ARGV[at], false, ARGV[at + 1]
  elseif name == 'expire' or name == 'getex' then -- unit, time, condition
    if not found then
      return name == 'expire' and 0
    end
    local condition = ARGV[at + 2]
    local new, passed = deadlineFor(ARGV[at], ARGV[at + 1], now, old)
    -- No deadline counts as later than any.
    local refused = not (old or new)
      or (condition == 'NX' and old)
      or ((condition == 'XX' or condition == 'XX LT') and not old)
      or (condition == 'GT' and (not old or new <= old))
      or ((condition == 'LT' or condition == 'XX LT') and old and new >= old)
    local reply = name == 'getex' and found or refused and 0 or 1
    return reply, not refused and (passed and 'remove' or 'retime'), found, new
  elseif name == 'strlen' then
    return found
  elseif name == 'exists' or name == 'touch' then
    return found and 1 or 0
  elseif name == 'del' then
    return found and 1 or 0, 'remove'
  elseif name == 'getdel' then
    return found, 'remove'
  elseif name == 'pttl' or name == 'pexpiretime' then
    if not (found and old) then
      return found and -1 or -2
    end
    return old - (name == 'pttl' and now or 0)
  elseif name == 'incrby' then -- amount
    local value, amount = found or '0', ARGV[at]
    -- Lua's numbers hold 53 bits. Anything longer, and anything that is no integer, is left to Redis.
    if #value <= 15 and #amount <= 15 and (value == '0' or string.find(value, '^%-?[1-9]%d*$')) then
      value = digits(value + amount)
      return value, 'store', value, found and old
    end
  end
  return nil
end
