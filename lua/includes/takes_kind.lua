-- Whether a bucket is ready for an entry with this deadline, or with none. The two kinds never share a hash, because
-- one entry with no deadline would keep a volatile-* policy from evicting the others.
return function(deadline, version, mixed, timed, onlyTimed)
  if version < FORMAT or mixed then
    return false
  elseif deadline then
    return timed
  end
  return not onlyTimed
end
