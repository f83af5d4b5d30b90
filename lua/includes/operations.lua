-- Runs any one operation, named by its letter, on an entry. The rest is as the client sent it.
local Entry = require('entry')

return function(letter, entry, value, flags, operand)
  local found = entry.value
  if letter == 's' then -- SET
    require('store')(entry, value)
    return 1
  elseif letter == 'S' then -- SET with options
    return require('options').set(entry, value, flags, operand)
  elseif letter == 'g' then -- GET
    return found
  elseif letter == 'e' then -- EXISTS
    return found and 1 or 0
  elseif letter == 'd' then -- DEL
    Entry.remove(entry)
    return found and 1 or 0
  elseif letter == 'r' then -- GETDEL
    Entry.remove(entry)
    return found
  elseif letter == 't' then -- PTTL
    return not found and -2 or entry.deadline and entry.deadline - require('deadline').now() or -1
  elseif letter == 'X' then -- PEXPIRE, PEXPIREAT, PERSIST and GETEX
    return require('options').expire(entry, flags, operand)
  elseif letter == 'I' or letter == 'F' then -- INCRBY and INCRBYFLOAT
    return require('increment')(entry, letter == 'I' and 'INCRBY' or 'INCRBYFLOAT', operand)
  elseif letter == 'C' or letter == 'M' then -- Copies or moves a plain key in.
    return require('import')(entry, value, flags, operand, letter == 'M')
  elseif letter == 'D' then -- Whether the deadline is about the operand, 0 standing for none.
    return found and require('key_deadline').isAlike(entry.deadline, operand ~= '0' and operand + 0) and 1 or 0
  elseif letter == 'U' then -- Deletes the entry if it still holds this value.
    if found == value then
      Entry.remove(entry)
    end
    return 1
  end
  error('unknown operation ' .. letter)
end
