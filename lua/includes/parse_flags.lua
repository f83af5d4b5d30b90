-- A header's version and its flags, in the order of new_entry.lua. Returns nothing if they are of a newer format.
-- Formats 1 and 2 have only the first two flags, and format 2 always allows coded values.
return function(marks)
  local flags = marks % 256
  local version = (marks - flags) / 256
  if (version == FORMAT and flags < 32) or ((version == 1 or version == 2) and flags < 4) then
    return version, flags % 2 == 1, flags % 4 >= 2, flags % 8 >= 4, flags % 16 >= 8, version == 2 or flags >= 16
  end
end
