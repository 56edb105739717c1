-- Ends a batch. It takes the TTL off each durable counter, and notes the expiry in its group's index: see durable.rs.
-- For each, ARGV[2] has the positions in KEYS of the counter and its index, and the size up to which that may grow.
local function finish(reply)
  local positions = ARGV[2]
  if not positions then return reply end
  for at = 1, #positions, 12 do
    local key, index, most = decode('<I4I4I4', positions, at)
    key, index = KEYS[key], KEYS[index]
    local seconds = call('TTL', key)
    if seconds > 0 and (call('ZSCORE', index, key) or call('ZCOUNT', index, '-inf', '+inf') < most) then
      -- The plans have been decided, so a full Redis or an ACL must not fail the call now.
      local noted = redis.pcall('ZADD', index, format('%.0f', now + (seconds + 1) * 1e6), key)
      if type(noted) == 'number' then redis.pcall('PERSIST', key) end
    end
  end
  return reply
end
