-- Purges a hash if a sample of it has an expired entry, which costs little while nothing expires.
local deadlineOf = inline('deadline_of')

return function(context, hash)
  local sample = redis.call('HRANDFIELD', hash, '8', 'WITHVALUES')
  local isDue = false
  for i = 2, #sample, 2 do
    local deadline = deadlineOf(sample[i])
    isDue = isDue or (deadline and deadline < context.now)
  end
  if isDue then
    require('expiry').purge(context, hash)
  end
end
