-- Slots are a sorted set of holders, by expiry. Each holder's name starts with the format.
local function slots_shape()
  local function peek(key)
    local last = call('ZRANGE', key, '-1', '-1', 'WITHSCORES')
    return last[1] and encode('<Bd', last[1]:byte(), tonumber(last[2]))
  end

  local function read(stored, key, limit, commit, _, holder)
    local state = { key = key, limit = limit, holder = holder, held = 0, expiry = false, clears_at = 0 }
    if not stored then return state, 0, 0, 0 end
    local instant, clears_at = format('%.0f', now), decode('<d', stored, 2)
    if commit then call('ZREMRANGEBYSCORE', key, '-inf', instant) end
    if clears_at <= now then return state, 0, 0, 0 end
    local expiry = tonumber(call('ZSCORE', key, holder) or 0)
    state.held = call('ZCOUNT', key, '(' .. instant, '+inf')
    state.expiry, state.clears_at = expiry > now and expiry, clears_at
    return state, state.held, clears_at, state.expiry and 1 or 0
  end

  local function fits(state, cost) return cost == 0 or state.expiry or state.held < state.limit.count end

  local function reserve(state, cost)
    local held_until = state.expiry
    state.expiry = (cost > 0 or (cost == 0 and held_until)) and math.max(held_until or 0, now + state.limit.period)
    state.held = cost <= RESET and 0 or state.held - (held_until and 1 or 0) + (state.expiry and 1 or 0)
  end

  local function charge(state, cost)
    reserve(state, cost)
    if cost <= RESET then
      call('DEL', state.key)
    elseif cost < 0 then
      call('ZREM', state.key, state.holder)
    elseif state.expiry then
      call('ZADD', state.key, format('%.0f', state.expiry), state.holder)
      call('EXPIRE', state.key, ttl_seconds(math.max(state.expiry, state.clears_at) - now))
    end
  end

  return { peek = peek, read = read, fits = fits, reserve = reserve, charge = charge }
end
