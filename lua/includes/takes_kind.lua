-- Whether a bucket's header already allows an entry with this deadline, or with none. From version 3 on, the two kinds
-- never share a hash, because one entry with no deadline would keep a volatile-* policy from evicting the others.
return function(deadline, version, mixed, timed, onlyTimed)
  if deadline then
    return timed or (mixed and version < 3)
  end
  return not onlyTimed
end
