-- The start of a batch of plans: batch.rs describes the input and the reply.
--
-- Most plans are one charge to a key that no other plan names, with small numbers and an unchanged limit. They are
-- decided here with no table or function, whose allocation would cost more than the decision. The rest are put off.

local input = ARGV[1]
local string_keys, limit_count = decode('<I4I4', input, 9)
local LIMIT, LIMIT_SIZE, FIRST_LIMIT, PLAN = '<Bddddd', 41, 17, '<BdI4I4d'
local ALONE, SINGLE = 0, 1

local reply
if string_keys > 0 and string_keys < 4000 then
  reply = call('MGET', unpack(KEYS, 1, string_keys))
else
  reply = {}
  for index = 1, string_keys do reply[index] = call('GET', KEYS[index]) end
end
reply[string_keys + 1] = clock

-- The number and the position of each plan that is put off.
local put_off
do
  local keys, number, position, stop = KEYS, 0, FIRST_LIMIT + limit_count * LIMIT_SIZE, #input
  local decoded, algorithm, capacity, count, period, edge, second_end, terms
  while position <= stop do
    local start = position
    local kind, deadline, index, limit, cost
    kind, deadline, index, limit, cost, position = decode(PLAN, input, position)
    number = number + 1
    if kind > SINGLE then position = position + limit end
    local done = clock > deadline

    if kind == ALONE and not done then
      if limit ~= decoded then
        local at = FIRST_LIMIT + (limit - 1) * LIMIT_SIZE
        algorithm, capacity, count, period, edge, second_end = decode(LIMIT, input, at)
        -- The capacity, count and period, as a bucket stores them.
        decoded, terms = limit, input:sub(at + 1, at + 24)
      end
      local stored, value, needed = reply[index], nil, nil
      if algorithm == 0 and (not stored or #stored == 49) then
        local version, units, fraction, at, old_terms = FORMAT, 0, 0, now, terms
        if stored then version, units, fraction, at, old_terms = decode('<Bdddc24', stored) end
        done = version == FORMAT and old_terms == terms and at <= now and now - at <= 2 ^ 52 / count
        if done then
          local left = fraction - (now - at) * count
          fraction = left % period
          units = units + (left - fraction) / period
          if units < 0 then units, fraction = 0, 0 end
          units = units + cost
          if units < capacity or (units == capacity and fraction == 0) then
            value = encode('<Bdddc24', FORMAT, units, fraction, now, terms)
            local level, pace = units + fraction / period, period / count
            needed = level < END_OF_TIME / pace and level * pace or END_OF_TIME
          end
        end
      elseif algorithm > 1 and (not stored or #stored == 25) then
        local version, ends, current, previous = FORMAT, 0, 0, 0
        if stored then version, ends, current, previous = decode('<Bddd', stored) end
        if now >= ends and second_end == 0 then
          local begins = now - (now - edge) % period
          ends, current, previous = begins + period, 0, algorithm == 4 and begins == ends and current or 0
        end
        local room = count - cost - current
        done = version == FORMAT and now < ends and (room < 0 or previous <= room)
        if done and room >= 0 then
          value = encode('<Bddd', FORMAT, ends, current + cost, previous)
          needed = ends - now + (algorithm == 4 and period or 0)
        end
      end
      if value then call('SETEX', keys[index], lifetime(needed), value) end
    end

    if not done then
      put_off = put_off or {}
      put_off[#put_off + 1] = number
      put_off[#put_off + 1] = start
    end
  end
end
if not put_off then return reply end
