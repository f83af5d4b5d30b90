-- Reads ordinary keys, until it has read MOST_BYTES.
--
-- KEYS     the keys
-- ARGV[2]  the longest value to read
-- ARGV[3]  't' to give deadlines, or 's' to give only the start of each value
-- ARGV[4-] the types to read
-- Reply    three items per key that it got to: its type; its bytes, or nil if it is not of those types or cannot be
--          packed; and its deadline or 0
local KeyDeadline = require('key_deadline')
local Ordinary = require('ordinary')

-- Lua's copies and the reply take several times this, on a server that may be nearly full.
local MOST_BYTES = 64 * 1024

-- Enough to tell a manifest or a header from the application's data.
local START_BYTES = 16

local longest, wanted = tonumber(ARGV[2]), {}
for at = 4, #ARGV do
  wanted[ARGV[at]] = true
end

require('collect')()
local ok, reply = pcall(function()
  local items, bytes, last = {}, 0, ARGV[3] == 's' and START_BYTES or -1
  for i, key in ipairs(KEYS) do
    local kind = redis.call('TYPE', key).ok
    local value = wanted[kind] and Ordinary.read(key, Ordinary.typeNamed(kind))
    items[3 * i - 2] = kind
    items[3 * i - 1] = value and #value <= longest and string.sub(value, 1, last) or false
    items[3 * i] = ARGV[3] == 't' and KeyDeadline.of(key) or 0
    bytes = bytes + #(value or '')
    if bytes >= MOST_BYTES then
      break
    end
  end
  return items
end)
return ok and reply or require('failure')(reply)
