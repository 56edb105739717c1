-- The start of every script. Numbers are doubles, so none that must be exact may pass 2^53.

local call, decode, encode, format = redis.call, struct.unpack, struct.pack, string.format

local FORMAT = 1
local END_OF_TIME = 2 ^ 53 - 1

local time = call('TIME')
local clock = time[1] * 1e6 + time[2]

-- A test may inject the time. Its keys then live an hour longer, since its clock may stand still.
local now, extra_ttl = decode('<d', ARGV[1]), 3600
if now < 0 then now, extra_ttl = clock, 0 end

-- The TTL of a key that is needed for this many microseconds. Results are cached, because formatting is slow.
local formatted = {}
local function ttl_seconds(micros)
  local seconds = micros / 1e6 + 1.002 + extra_ttl
  seconds = seconds - seconds % 1
  local text = formatted[seconds] or format('%d', seconds)
  formatted[seconds] = text
  return text
end
