-- INCREX. Returns what decide.lua does. The reply is the counter's value and what was added to it.
-- Arguments from ARGV[at] on: 'INCRBY' or 'INCRBYFLOAT', the amount, the lower and the upper bound or '',
-- 'SATURATE' or '', unit, time, and 'ENX' or ''.
local digits = inline('digits')

local function isSmall(text)
  return text == '' or text == '0' or (#text <= 15 and string.find(text, '^%-?[1-9]%d*$'))
end

-- Returns the new value and the difference, as text, or nothing if a bound refuses the change.
local function addSmall(value, amount, lower, upper, saturate)
  local sum = value + amount
  local bounded = math.max(tonumber(lower) or -math.huge, math.min(tonumber(upper) or math.huge, sum))
  if bounded == sum or saturate then
    local new = digits(bounded)
    local added = digits(bounded - value)
    return new, added
  end
end

return function(context, entry, at)
  local command, amount, lower, upper, saturate, unit, time, onlyIfNone = unpack(ARGV, at, at + 7)
  local value = entry.value or '0'
  local small = value ~= '' and isSmall(value) and isSmall(amount) and isSmall(lower) and isSmall(upper)
  local new, added
  if command == 'INCRBY' and small then
    new, added = addSmall(value, amount, lower, upper, saturate ~= '')
  else
    local addBounded = require('add_bounded')
    new, added, value = addBounded(context, entry.bucket, command, value, amount, lower, upper, saturate ~= '')
  end
  if not new then
    return { value, '0' }
  end
  local keeps = onlyIfNone ~= '' and entry.value and entry.deadline
  local deadline, passed = require('lifetime')(context, entry, keeps and 'KEEPTTL' or unit, time)
  return { new, added }, passed and 'remove' or 'store', new, deadline
end
