-- Lists live entries. Keys, arguments and reply: see includes/walk.lua.
--
-- ARGV[5]  'keys' to list each entry's field, or a type for the fields of that type. A placeholder's is in a list.
--          'entries' lists each field, value and deadline (0 for none).
--          'models' lists the tag and the model's id of each value that has a model
local Bucket = require('bucket')
local Ordinary = require('ordinary')
local Walk = require('walk')
local unwrap = inline('unwrap')

local withValues, onlyModels = ARGV[5] == 'entries', ARGV[5] == 'models'
local wanted = Ordinary.typeNamed(ARGV[5])

-- Large values spend the budget faster, which bounds the reply too.
local BYTES_PER_ENTRY = 1024

local function collect(context, bucket, items, found)
  local size, bytes = #found, 0
  for i = 1, #items, 2 do
    local value, deadline = items[i + 1], nil
    bytes = bytes + #items[i] + #value
    if bucket.deadlines then
      value, deadline = unwrap(context, value)
    end
    if value and withValues then
      found[size + 1], found[size + 2], found[size + 3], size = items[i], value, deadline or 0, size + 3
    elseif value and onlyModels then
      local start = Ordinary.typeOf(value) and 2 or 1
      if string.byte(value, start) == MODEL_TAG then
        found[size + 1], size = string.sub(value, start, start + 3), size + 1
      end
    elseif value == PLACEHOLDER then
      found[size + 1], size = { items[i] }, size + 1
    elseif value and (ARGV[5] == 'keys' or Ordinary.typeOf(value) == wanted) then
      found[size + 1], size = items[i], size + 1
    end
  end
  return #items / 2 + math.floor(bytes / BYTES_PER_ENTRY)
end

return Walk.run(function(context, bucket, position, found)
  if bucket.leaves == 0 then
    -- HSCAN returns a listpack in one page. A bucket that another program wrote may be a hash table of any size.
    local page = redis.call('HSCAN', bucket.bucket, require('digits')(math.abs(position)), 'COUNT', Walk.budget)
    return collect(context, bucket, page[2], found), page[1] ~= '0' and -page[1] or nil
  end
  local cost = 0
  for _, hash in ipairs(Bucket.hashes(bucket, position)) do
    cost = cost + collect(context, bucket, redis.call('HGETALL', hash), found)
  end
  return cost, Walk.after(bucket, position)
end)
