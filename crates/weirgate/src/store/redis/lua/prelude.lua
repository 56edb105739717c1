-- The start of both scripts. Numbers are doubles, so none that must be exact may pass 2^53.

local call, decode, encode, format = redis.call, struct.unpack, struct.pack, string.format

local FORMAT = 1
local END_OF_TIME = 2 ^ 53 - 1

local time = call('TIME')
local clock = time[1] * 1e6 + time[2]

-- A test may inject the time. Its keys then live an hour longer, since its clock may stand still.
local now, slack = decode('<d', ARGV[1]), 3600
if now < 0 then now, slack = clock, 0 end

-- A key's TTL in seconds, if it is needed for this many microseconds. Formatting is slow, and a batch needs few values.
local lifetimes = {}
local function lifetime(micros)
  local seconds = micros / 1e6 + 1.002 + slack
  seconds = seconds - seconds % 1
  local text = lifetimes[seconds] or format('%d', seconds)
  lifetimes[seconds] = text
  return text
end
