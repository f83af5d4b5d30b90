-- Reads a namespace's settings. Each argument of a script costs time, so they come as the digits of one number:
-- the most bytes in a field or value of a listpack, then six digits for the most fields, and then three for the sum of
--   1           if slots can move
--   2           if buckets may grow
--   4, 8 or 12  under a route in the state plain, mixed or packed
--   16 or 32    if a write that finds no manifest restores it, or is refused
--   64          in format 3, where entries with a deadline and those without never share a hash
-- Returns whether slots can move, the route's state or false, and what parse_limits.lua takes.
return function(text)
  local number = text + 0
  local flags = number % 1000
  local state = flags % 16
  local route = state >= 12 and 'packed' or state >= 8 and 'mixed' or state >= 4 and 'plain'
  return flags % 2 == 1, route, number - flags
end
