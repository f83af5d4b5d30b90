-- Describes what is stored at a namespace's names. Writes nothing.
--
-- KEYS       bucket names
-- ARGV[2]    see includes/parse_settings.lua
-- ARGV[3]    how many fields to give of a hash that has not grown
-- ARGV[4]    how many fields to give of a grown bucket
-- Reply      for each name in use: its place in KEYS, its kind, and some of its fields. The kind is
--            a Redis type, or for a header 'header' or, if values may be compressed, 'coded header'.
local Bucket = require('bucket')

local MOST_LEAVES = 16

-- Version 2 stores this header with no leaves at `<ns>:0`, if the buckets have other names.
local EMPTY_HEADER = HEADER_MAGIC .. '\3\0\0\0\0\0'

local function sampleLeaves(bucket)
  require('guard').settled(require('settings')(2), bucket.bucket)
  for index = 0, math.min(bucket.leaves, MOST_LEAVES) - 1 do
    for _, hash in ipairs(Bucket.hashes(bucket, index)) do
      local fields = redis.call('HRANDFIELD', hash, ARGV[4])
      if #fields > 0 then
        return fields
      end
    end
  end
  return {}
end

local function describe(name, kind)
  if kind == 'hash' then
    return kind, redis.call('HRANDFIELD', name, ARGV[3])
  elseif kind == 'string' and redis.call('MGET', name)[1] ~= EMPTY_HEADER then
    local ours, bucket = pcall(Bucket.load, name)
    if ours then
      return bucket.coded and 'coded header' or 'header', ARGV[4] == '0' and {} or sampleLeaves(bucket)
    elseif not string.find(require('failure')(bucket).err, '^' .. PACK_TAKEN) then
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
