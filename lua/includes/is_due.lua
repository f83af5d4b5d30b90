-- Whether the write of a new entry looks for expired ones. `writes` counts from a random number, and `count` is how
-- many entries the hash had. About 6 in every `count` do, which keeps the expired ones to about a fifth of the hash.
-- A write that replaces an entry takes no more memory, and leaves this to the background sweep.
return function(writes, count)
  return writes % (count > 18 and count / 6 or 3) < 1
end
