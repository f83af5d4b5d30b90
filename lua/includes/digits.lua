-- A whole number as text. Lua would print a round one with an exponent, which Redis does not read.
-- '%d' is much quicker than '%.0f', but has only 32 bits on some servers.
local PART = 1e9

return function(number)
  if number < -PART or number >= 2 ^ 53 then
    return string.format('%.0f', number)
  elseif number < PART then
    return string.format('%d', number)
  end
  local low = number % PART
  return string.format('%d%09d', (number - low) / PART, low)
end
