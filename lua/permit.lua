-- Fails if the user may not run a command.
--
-- KEYS[1]   a manifest, which only decides where the script goes
-- ARGV[1]   see includes/clock.lua
-- ARGV[2-]  the command
return require('denial')(2, #ARGV) or 1
