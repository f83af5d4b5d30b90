-- Describes what already stands at a namespace's names. Writes nothing.
--
-- KEYS       bucket names
-- ARGV[1-3]  see includes/settings.lua
-- Reply      for each name in use: its place in KEYS, its type or 'grown', and a few of its fields
local Bucket = require('bucket')

local FIELDS, LEAVES = 8, 16

local function sampleLeaves(bucket)
  require('guard').settled(bucket.name)
  for index = 0, math.min(bucket.leaves, LEAVES) - 1 do
    for _, hash in ipairs(Bucket.hashes(bucket, index)) do
      local fields = redis.call('HRANDFIELD', hash, FIELDS)
      if #fields > 0 then
        return fields
      end
    end
  end
  return {}
end

local function describe(name, kind)
  if kind == 'hash' then
    return kind, redis.call('HRANDFIELD', name, FIELDS)
  elseif kind == 'string' then
    local ours, bucket = pcall(Bucket.load, name)
    if ours then
      return 'grown', sampleLeaves(bucket)
    elseif not string.find(require('failure')(bucket).err, '^PACK_TAKEN') then
      error(bucket, 0)
    end
  end
  return kind, {}
end

local ok, found = pcall(function()
  local rows = {}
  if redis.call('EXISTS', unpack(KEYS)) > 0 then
    for i, name in ipairs(KEYS) do
      local kind = redis.call('TYPE', name).ok
      if kind ~= 'none' then
        rows[#rows + 1] = { i - 1, describe(name, kind) }
      end
    end
  end
  return rows
end)
return ok and found or require('failure')(found)
