-- An entry is one key of a namespace, with all that a script has found out about it:
--   bucket, field        what was asked for
--   hint                 see leaf_index.lua
--   index                in the entries script, the bucket's place in KEYS
--   plain                under a route, the name of the ordinary key that may hold it instead
--   type                 that key's type if it exists, or false
--   header               the bucket's header, or false
--   leaves, version      from the bucket's header. `leaves` is 0 if the bucket has not grown
--   overflow, deadlines  the header's flags
--   leaf                 the listpack that the entry belongs in
--   hash, size           where it is stored and in how many bytes, even if it has expired; else false and 0
--   value                false if it is absent or has expired
--   deadline             in milliseconds since 1970, or false
return function(bucket)
  return {
    bucket = bucket or false,
    field = false,
    hint = 0,
    index = false,
    plain = false,
    type = false,
    header = false,
    leaves = 0,
    version = 1,
    overflow = false,
    deadlines = false,
    leaf = false,
    hash = false,
    size = 0,
    value = false,
    deadline = false,
  }
end
