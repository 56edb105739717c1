-- A bucket is a string. Its level is whole `units`, and a `fraction` of one in parts of its period.
-- Its history follows, if it has one: weirgate-core's history.rs explains it, and has the same steps.
local function bucket_shape()
  local PLAIN, WITH_PARKED = 49, 73
  local NOTHING, NOT_PARKED = { 0, 0 }, { 0, 0, 0, 0, 0 }
  local UNTIL, COUNT, PERIOD, REST, SINCE = 1, 2, 3, 4, 5

  -- Here a level is a pair of units and fraction. Neither it nor `parked` is ever changed in place, since run.lua makes
  -- shallow copies of a state.
  local function above(a, b) return a[1] > b[1] or (a[1] == b[1] and a[2] > b[2]) end
  local function least(a, b) return above(a, b) and b or a end
  local function greatest(a, b) return above(a, b) and a or b end

  local function rescale(level, from, to)
    if from == to then return level end
    local scaled, remainder = muldiv(level[2], to, from)
    if remainder > 0 then scaled = scaled + 1 end
    return scaled == to and { level[1] + 1, 0 } or { level[1], scaled }
  end

  -- In its own period.
  local function parked_level(state)
    local parked = state.parked
    if parked[UNTIL] < state.at then return NOTHING end
    local units, fraction = muldiv(parked[UNTIL] - state.at, parked[COUNT], parked[PERIOD])
    local rest = math.fmod(fraction + parked[REST], parked[PERIOD])
    return { units + (fraction + parked[REST] - rest) / parked[PERIOD], rest }
  end

  local function parked_level_in(state, period)
    return state.parked and rescale(parked_level(state), state.parked[PERIOD], period) or NOTHING
  end

  local function park(state, level, count, period, since)
    local delay, remainder = muldiv(level[1], period, count)
    local rest = math.fmod(remainder + level[2], count)
    local extra = (remainder + level[2] - rest) / count
    if delay < END_OF_TIME - state.at - extra then
      state.parked = { state.at + extra + delay, count, period, rest, since }
    else
      state.parked = { END_OF_TIME, count, period, 0, since }
    end
  end

  local function has_generations(state) return state.newer_from > 0 or state.newer > 0 end

  -- Returns the units and fraction of the whole use, parked or not.
  local function forget_drained(state)
    if state.parked then
      local parked = parked_level_in(state, state.period)
      if above(parked, { state.units, state.fraction }) then return parked[1], parked[2] end
      state.parked = false
    end
    if state.units + state.fraction == 0 then state.older_from, state.newer_from, state.newer = 0, 0, 0 end
    return state.units, state.fraction
  end

  local function drain(state)
    local last_seen = state.at
    if now > last_seen then
      local units, fraction = muldiv(now - last_seen, state.count, state.period)
      units, fraction = state.units - units, state.fraction - fraction
      if fraction < 0 then units, fraction = units - 1, fraction + state.period end
      if units < 0 then units, fraction = 0, 0 end
      state.units, state.fraction, state.at = units, fraction, now
    end
    local units, fraction = forget_drained(state)
    if now > last_seen and has_generations(state) and units + (fraction > 0 and 1 or 0) <= state.newer then
      state.older_from, state.newer_from, state.newer = state.newer_from, last_seen + 1, 0
    end
  end

  local function convert(state, limit)
    local old_level = { state.units, state.fraction }
    local level = rescale(old_level, state.period, limit.period)
    local kept = level
    if not limit.leaky then
      local most = { limit.capacity, 0 }
      if level[1] >= state.capacity then most = { limit.capacity + level[1] - state.capacity, level[2] } end
      if limit.capacity > state.capacity then
        kept = greatest(level, least(parked_level_in(state, limit.period), most))
      else
        kept = least(level, most)
      end
    end
    local parked = state.parked
    if above(level, kept) and not parked then
      park(state, old_level, state.count, state.period, state.at)
    elseif above(level, kept) or above(kept, level) then
      state.parked = { parked[UNTIL], parked[COUNT], parked[PERIOD], parked[REST], state.at }
    end
    state.units, state.fraction, state.changed = kept[1], kept[2], true
    state.capacity, state.count, state.period = limit.capacity, limit.count, limit.period
    forget_drained(state)
  end

  local function load(stored, limit)
    local units, fraction, at, capacity, count, period = 0, 0, now, limit.capacity, limit.count, limit.period
    if stored then units, fraction, at, capacity, count, period = decode('<dddddd', stored, 2) end
    local state = {
      units = units, fraction = fraction, at = at, capacity = capacity, count = count, period = period,
      parked = false, older_from = 0, newer_from = 0, newer = 0, limit = false, changed = false,
    }
    if stored and #stored > PLAIN then
      local drained_at, old_count, old_period = decode('<ddd', stored, PLAIN + 1)
      local rest, since = 0, 0
      if #stored > WITH_PARKED then
        rest, since, state.older_from, state.newer_from, state.newer = decode('<ddddd', stored, WITH_PARKED + 1)
      end
      state.parked = old_count > 0 and { drained_at, old_count, old_period, rest, since }
    end
    return state
  end

  local function advance(state, limit)
    drain(state)
    if state.count ~= limit.count or state.capacity ~= limit.capacity or state.period ~= limit.period then
      convert(state, limit)
    end
  end

  -- The limit that a correction is made under: the stored one, unless the bucket is empty.
  local function own_limit(state, limit)
    drain(state)
    if state.units + state.fraction == 0 and not state.parked then return limit end
    return {
      shape = limit.shape, leaky = limit.leaky, capacity = state.capacity, count = state.count, period = state.period,
    }
  end

  -- Whether a ticket's marker, whose count is 1, was charged no earlier than `charged` and has not drained.
  local function is_open(state, limit, charged)
    local clears_at = state.at + state.units * state.period + state.fraction
    return state.units + state.fraction > 0 and clears_at > now and clears_at >= charged + limit.period
  end

  local function fits(state, cost)
    local units = state.limit.leaky and state.units or state.units + cost
    return units < state.capacity or (units == state.capacity and state.fraction == 0)
  end

  -- A refund does not take a level below `floor` units.
  local function charged_level(units, fraction, cost, floor)
    if cost >= 0 then
      if units + cost >= MAX_USE then return MAX_USE, 0 end
    elseif units < floor then
      return units, fraction
    elseif units + cost < floor then
      return floor, 0
    end
    return units + cost, fraction
  end

  -- `charged` is when the cost that a refund gives back was charged, or -1.
  local function charge(state, cost, charged, role)
    state.changed = true
    if cost <= RESET then
      state.units, state.fraction, state.parked = 0, 0, false
      return forget_drained(state)
    end
    local at, parked, keeps_generations = state.at, state.parked, has_generations(state)
    if role and role ~= ROLE_LIMIT and not keeps_generations then
      state.older_from = state.units + state.fraction == 0 and not parked and at or 0
      state.newer_from, keeps_generations = at, true
    end
    local admitted_at = role == ROLE_REFUNDABLE and charged >= 0 and math.min(charged, at) or at
    if cost > 0 then state.older_from = math.min(state.older_from, admitted_at) end
    local is_late, floor = role == ROLE_CORRECTION and cost < 0 and charged >= 0, 0
    if is_late and charged < state.older_from then
      floor = MAX_USE
    elseif is_late and charged < state.newer_from then
      floor = state.newer
    elseif keeps_generations and admitted_at >= state.newer_from then
      state.newer = add_cost(state.newer, cost)
    end
    if parked then
      local level = parked_level(state)
      park(state, { charged_level(level[1], level[2], cost, floor) }, parked[COUNT], parked[PERIOD], parked[SINCE])
    end
    if parked and is_late and charged <= parked[SINCE] then
      state.units, state.fraction = unpack(least({ state.units, state.fraction }, parked_level_in(state, state.period)))
    else
      state.units, state.fraction = charged_level(state.units, state.fraction, cost, floor)
    end
    forget_drained(state)
  end

  local function save(state, key)
    local units, fraction, at, count, period = state.units, state.fraction, state.at, state.count, state.period
    local level, pace, parked = units + fraction / period, period / count, state.parked
    if level == 0 and not parked and at <= now then return call('DEL', key) end
    local value = encode('<Bdddddd', FORMAT, units, fraction, at, state.capacity, count, period)
    local needed = level < (END_OF_TIME - at) / pace and at - now + level * pace or END_OF_TIME - now
    if parked or has_generations(state) then
      parked = parked or NOT_PARKED
      local generations = encode('<ddd', state.older_from, state.newer_from, state.newer)
      value = value .. encode('<ddddd', unpack(parked)) .. generations
      needed = math.max(needed, parked[UNTIL] - now)
    end
    call('SETEX', key, ttl_seconds(needed), value)
  end

  return {
    load = load, advance = advance, own_limit = own_limit, is_open = is_open, fits = fits, reserve = charge,
    charge = charge, save = save,
  }
end
