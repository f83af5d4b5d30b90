-- Fails before the first operation of a call that must not stop half-way.
local settings = require('settings')

return function(letters)
  if settings.grow then
    require('guard').settled(KEYS[1])
  elseif string.find(letters, '^s+$') then
    require('fixed').checkAll(KEYS, ARGV, 5)
  end
end
