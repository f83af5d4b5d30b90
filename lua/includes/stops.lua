-- Whether the entries script stops at this failure, so that the client can send the operation again.
-- `tie` is the kind of the operation's tie, and `isFirst` says whether the tie begins with it.
local PASSING = { PACK_STALE = true, PACK_UNDECIDED = true }

return function(failure, tie, isFirst)
  local code = string.match(failure.err, '^%S+')
  local maySendAgain = tie ~= 'queued' and (tie ~= 'atomic' or isFirst)
  return code == 'PACK_MOVING' or code == 'PACK_DEFERRED' or (PASSING[code] and maySendAgain)
end
