-- Stores the client's manifest again before a write, if it has been flushed or evicted.
-- A manifest with dictionaries or models is not sent with the call. The write then fails, and the client restores it.
return function(context)
  local manifest = context.missingManifest
  if not manifest.text then
    error({ err = PACK_STALE .. ' manifest' })
  elseif not redis.call('SET', manifest.name, manifest.text, 'NX') then
    error({ err = PACK_TAKEN .. ' ' .. manifest.name })
  end
  require('head_start')(manifest.name)
  context.missingManifest = nil
end
