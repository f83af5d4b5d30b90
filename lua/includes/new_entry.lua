-- An entry is one key of a namespace, with all that a script has found out about it:
--   bucket, field        what was asked for
--   hint                 see leaf_index.lua
--   index                in the entries script, the bucket's place in KEYS
--   plain                under a route, the name of the ordinary key that may hold it instead
--   type                 that key's type if it exists, or false
--   header               the bucket's header, or false
--   leaves, version      from the bucket's header. `leaves` is 0 if the bucket has not grown
--   overflow             whether a hash may have an overflow, whose name has a `+` added
--   mixed                whether a leaf may hold entries with deadlines beside those without. See separate.lua
--   timed                whether a leaf may have a twin for the entries with deadlines, whose name has a `~` added
--   onlyTimed            whether only those twins are in use
--   coded                whether values may be coded with a model or DEFLATE
--   deadlines            whether the bucket may hold entries with deadlines at all
--   leaf                 the leaf that the entry belongs in, or in whose twin it does
--   hash, size           where it is stored and in how many bytes, even if it has expired; else false and 0
--   value                false if it is absent, has expired, or is a placeholder
--   isPlaceholder        see placeholder.lua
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
    version = FORMAT,
    overflow = false,
    mixed = false,
    timed = false,
    onlyTimed = false,
    coded = false,
    deadlines = false,
    leaf = false,
    hash = false,
    size = 0,
    value = false,
    isPlaceholder = false,
    deadline = false,
  }
end
