-- Gives an error reply if the user may not run the command in ARGV[at] to ARGV[last], and otherwise nil. A command
-- that the server lacks is allowed. So is every command on Redis 6.2, where a script cannot ask.

-- `unpack` fails near 8,000 items. The number is even, so that each part of an MSET has whole pairs.
local MOST_ARGUMENTS = 4000

return function(at, last)
  for from = at + 1, math.max(last, at + 1), MOST_ARGUMENTS do
    local to = math.min(from + MOST_ARGUMENTS - 1, last)
    local isChecked, isAllowed = pcall(redis.acl_check_cmd, ARGV[at], unpack(ARGV, from, to))
    if isChecked and not isAllowed then
      local command = "the '" .. ARGV[at] .. "' command"
      return { err = 'NOPERM this user has no permissions to run ' .. command .. ' or to access its keys' }
    end
  end
  return nil
end
