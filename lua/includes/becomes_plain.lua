-- Under a route: whether this write makes an ordinary key instead of a packed entry. It does for a value over
-- 1 MiB, and for a new key unless the state is known to be 'packed'. An ordinary key is valid in every state.
local currentTime = inline('now')

return function(context, entry, change, value)
  if entry.value or context.route ~= 'packed' then
    return not entry.value or (change == 'store' and #value > MAX_VALUE_BYTES)
  elseif #value > MAX_VALUE_BYTES or not context.trustedUntil then
    return #value > MAX_VALUE_BYTES
  end
  local now = currentTime(context)
  return now > context.trustedUntil
end
