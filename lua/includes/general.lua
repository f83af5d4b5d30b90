-- Runs any one operation, whose arguments start at ARGV[at]. Returns its reply or its error.
local Bucket = require('bucket')
local Entry = require('entry')
local operations = require('operations')

local function run(letter, name, header, at)
  local entry = Entry.find(Bucket.open(name, header), ARGV[at])
  return operations[string.char(letter)](entry, ARGV[at + 1], ARGV[at + 2], ARGV[at + 3])
end

return function(letter, name, header, at)
  local ok, reply = pcall(run, letter, name, header, at)
  if ok then
    return reply or false
  end
  return require('failure')(reply), true
end
