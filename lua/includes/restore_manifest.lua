-- Stores the client's manifest again before a write, if it has been flushed or evicted.
-- A manifest with dictionaries or models is not sent with the call. The write then fails, and the client restores it.
return function(context)
  local manifest = context.missingManifest
  -- To a node that is importing the slot, a manifest that has yet to arrive looks missing too.
  require('guard').settled(context, manifest.name)
  if not manifest.text then
    error({ err = PACK_STALE .. ' manifest' })
  elseif not redis.call('SET', manifest.name, manifest.text, 'NX') then
    error({ err = PACK_TAKEN .. ' ' .. manifest.name })
  end
  require('head_start')(manifest.name)
  context.missingManifest = nil
end
