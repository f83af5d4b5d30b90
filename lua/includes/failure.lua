-- Turns what pcall caught into an error reply that reads the same on every server.
return function(caught)
  local text = type(caught) == 'table' and caught.err or tostring(caught)
  -- Redis 6.2 puts a source and a line, and sometimes a dash, before the error's code.
  text = string.gsub(text, '^%S+: ?%-?%d+: %-?', '')
  if string.find(text, 'non local key', 1, true) or string.find(text, 'rehashing of', 1, true) then
    return { err = PACK_MOVING .. ' slot' }
  end
  return { err = string.find(text, '^%u[%u_]+ ') and text or 'ERR ' .. text }
end
