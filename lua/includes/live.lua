-- Returns how many entries of a hash have not expired, and how many it holds.
return function(bucket, hash)
  local held = redis.call('HLEN', hash)
  if held == 0 or not bucket.deadlines then
    return held, held
  end
  local Deadline, live = require('deadline'), 0
  for _, stored in ipairs(redis.call('HVALS', hash)) do
    if (Deadline.of(stored) or math.huge) >= Deadline.now() then
      live = live + 1
    end
  end
  return live, held
end
