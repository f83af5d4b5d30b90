-- An EXPIRE often follows the SET or INCR that creates its key. Writing the entry with that deadline at once saves
-- moving it, and changing its hash's TTL twice. Given the operation that ends its run at ARGV[last], this returns the
-- milliseconds of such an EXPIRE, if it is next and is sure to apply to an entry with no deadline.
return function(last, width)
  local name, first = ARGV[last + 1], last - width + 1
  if name ~= 'pexpire' and name ~= 'expire' then
    return false
  elseif ARGV[last + 4] ~= ARGV[first + 1] or (ARGV[last + 3] - ARGV[first]) % PLACES ~= 0 then
    return false
  elseif name == 'pexpire' then
    return ARGV[last + 5] + 0
  end
  return ARGV[last + 5] == 'PX' and ARGV[last + 7] == 'NX' and ARGV[last + 6] + 0 > 0 and ARGV[last + 6] + 0
end
