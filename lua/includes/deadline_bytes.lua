-- A deadline as the seven bytes that go before a stored value.
return function(deadline)
  local low = deadline % 4294967296
  return struct.pack('>BI2I4', DEADLINE_TAG, (deadline - low) / 4294967296, low)
end
