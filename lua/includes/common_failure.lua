-- The error that all these replies are, if there is one.
return function(replies)
  for i = 1, #replies do
    if type(replies[i]) ~= 'table' or not replies[i].err or replies[i].err ~= replies[1].err then
      return nil
    end
  end
  return replies[1]
end
