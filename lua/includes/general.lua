-- Runs any one operation, whose arguments start at ARGV[at]. Returns its reply or its error.
local open, find, operate = require('bucket').open, require('entry').find, require('operations')

local function run(letter, name, header, at)
  local argv = ARGV
  return operate(string.char(letter), find(open(name, header), argv[at]), argv[at + 1], argv[at + 2], argv[at + 3])
end

return function(letter, name, header, at)
  local ok, reply = pcall(run, letter, name, header, at)
  if ok then
    return reply or false
  end
  return require('failure')(reply), true
end
