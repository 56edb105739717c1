-- The start of each script that records.rs calls. A reply of the time alone means that the call came late.

local deadline, ttl = decode('<dd', ARGV[1], 9)
if clock > deadline then return { clock } end

local function integer(number) return format('%.0f', number) end

local function check_format(stored)
  if stored and stored:byte() ~= FORMAT then error({ err = 'FORMAT ' .. (stored:byte() or 0) }) end
  return stored
end
