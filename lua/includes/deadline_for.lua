-- Returns the deadline that a command asks for, or false for none, and whether that deadline has passed.
-- `unit` is 'PX' or 'PXAT' for a `time` in milliseconds, 'KEEPTTL' for the deadline `kept`, or '' for none.
return function(unit, time, now, kept)
  if unit ~= 'PX' and unit ~= 'PXAT' then
    return unit == 'KEEPTTL' and kept
  end
  local deadline = (unit == 'PX' and now or 0) + time
  -- The caller deletes the entry if the deadline has passed, as Redis does with an ordinary key.
  return deadline, deadline <= now
end
