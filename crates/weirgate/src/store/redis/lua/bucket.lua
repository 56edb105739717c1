-- A bucket is a string. Its level is whole `units`, and a `fraction` of one in parts of its period.
local function bucket_shape()
  local function drain(state)
    local units, fraction = muldiv(now - state.at, state.count, state.period)
    units, fraction = state.units - units, state.fraction - fraction
    if fraction < 0 then units, fraction = units - 1, fraction + state.period end
    if units < 0 then units, fraction = 0, 0 end
    state.units, state.fraction, state.at = units, fraction, now
  end

  -- Moves the bucket to a changed limit, as weirgate-core does.
  local function convert(state, limit)
    local period = limit.period
    local function rescale(units, fraction, from)
      local scaled, remainder = muldiv(fraction, period, from)
      if remainder > 0 then scaled = scaled + 1 end
      return scaled == period and { units + 1, 0 } or { units, scaled }
    end
    local function above(a, b) return a[1] > b[1] or (a[1] == b[1] and a[2] > b[2]) end
    local function least(a, b) return above(a, b) and b or a end

    local level = rescale(state.units, state.fraction, state.period)
    if not limit.leaky then
      local used, waiting, parked = least(level, { state.capacity, 0 }), { 0, 0 }, state.parked
      if parked and parked[1] > state.at then
        local units, fraction = muldiv(parked[1] - state.at, parked[2], parked[3])
        waiting = rescale(units, fraction, parked[3])
      end
      local returns = limit.capacity > state.capacity and above(waiting, used)
      local kept = least(returns and waiting or used, { limit.capacity, 0 })
      if above(used, kept) and above(used, waiting) then
        local old_use = least({ state.units, state.fraction }, { state.capacity, 0 })
        local delay, remainder = muldiv(old_use[1], state.period, state.count)
        local rest = math.floor((remainder + old_use[2]) / state.count)
        local drained_at = delay < END_OF_TIME - state.at - rest and state.at + rest + delay or END_OF_TIME
        state.parked = { drained_at, state.count, state.period }
      elseif not above(waiting, kept) then
        state.parked = nil
      end
      local fraction = kept[2] + level[2] - used[2]
      local carry = math.floor(fraction / period)
      level = least({ kept[1] + level[1] - used[1] + carry, fraction - carry * period }, { MAX_USE, 0 })
    end
    state.units, state.fraction, state.changed = level[1], level[2], true
    state.capacity, state.count, state.period = limit.capacity, limit.count, period
  end

  local function load(stored, limit)
    local units, fraction, at, capacity, count, period = 0, 0, now, limit.capacity, limit.count, limit.period
    if stored then units, fraction, at, capacity, count, period = decode('<dddddd', stored, 2) end
    local state = {
      units = units, fraction = fraction, at = at, capacity = capacity, count = count, period = period,
      limit = false, changed = false,
    }
    if stored and #stored > 49 then state.parked = { decode('<ddd', stored, 50) } end
    return state
  end

  local function advance(state, limit)
    if now > state.at then drain(state) end
    if state.count ~= limit.count or state.capacity ~= limit.capacity or state.period ~= limit.period then
      convert(state, limit)
    end
  end

  local function fits(state, cost)
    local units = state.limit.leaky and state.units or state.units + cost
    return units < state.capacity or (units == state.capacity and state.fraction == 0)
  end

  local function charge(state, cost)
    local units = state.units + cost
    if units < 0 or units >= MAX_USE then units, state.fraction = add_cost(units, 0), 0 end
    if cost <= RESET then state.parked = nil end
    state.units, state.changed = units, true
  end

  local function save(state, key)
    local units, fraction, at, count, period = state.units, state.fraction, state.at, state.count, state.period
    local value = encode('<Bdddddd', FORMAT, units, fraction, at, state.capacity, count, period)
    local level, pace, parked = units + fraction / period, period / count, state.parked
    local needed = level < (END_OF_TIME - at) / pace and at - now + level * pace or END_OF_TIME - now
    if parked then
      value, needed = value .. encode('<ddd', parked[1], parked[2], parked[3]), math.max(needed, parked[1] - now)
    end
    call('SETEX', key, ttl_seconds(needed), value)
  end

  return { load = load, advance = advance, fits = fits, reserve = charge, charge = charge, save = save }
end
