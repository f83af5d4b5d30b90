-- Reads a namespace's settings. Each argument of a script costs time, so they come as the digits of one number:
-- the most bytes in a field or value of a listpack, then six digits for the most fields, and then three for the sum of
-- the flags in lib/format/constants.ts.
-- Returns whether slots can move, the route's state or false, and what parse_limits.lua takes.
return function(text)
  local number = text + 0
  local flags = number % 1000
  local state = flags % RESTORE_IF_MISSING
  local route = state >= ROUTE_PLAIN
    and (state >= ROUTE_PACKED and 'packed' or state >= ROUTE_MIXED and 'mixed' or 'plain')
  return flags % MAY_GROW == SLOTS_CAN_MOVE, route, number - flags
end
