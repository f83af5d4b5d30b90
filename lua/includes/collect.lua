-- From Redis 7.4 on, Lua's garbage counts against maxmemory, and Lua lets it grow as large as all the loaded scripts
-- before it collects any. So each script that makes much of it pays for some steps of the collector.
local STEP_KILOBYTES = 32

return function()
  collectgarbage('step', STEP_KILOBYTES)
end
