-- Commands on one hash.
local Hash = {}

-- `unpack` fails near 8,000 items. The number is even, so that no pair is cut.
local RUN = 1024

function Hash.each(command, hash, items)
  for first = 1, #items, RUN do
    redis.call(command, hash, unpack(items, first, math.min(first + RUN - 1, #items)))
  end
end

function Hash.isPromoted(hash)
  return redis.call('OBJECT', 'ENCODING', hash) == 'hashtable'
end

return Hash
