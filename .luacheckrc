std = 'lua51'
read_globals = { 'redis', 'struct', 'cjson', 'inline', 'KEYS', 'ARGV' }
max_line_length = 120

for line in io.lines('lib/format/constants.ts') do
  read_globals[#read_globals + 1] = string.match(line, '^export const ([%u_]+) ')
end
