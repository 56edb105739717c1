-- A window is a string. For `edge` and `second_end`, see `edges` in batch.rs.
local function window_shape()
  local function load(stored)
    local ends, current, previous = 0, 0, 0
    if stored then ends, current, previous = decode('<ddd', stored, 2) end
    return { ends = ends, current = current, previous = previous, limit = false, changed = false }
  end

  local function advance(state, limit)
    if now < state.ends then return end
    local previous = 0
    if limit.second_end > 0 then
      state.ends = now < limit.edge and limit.edge or limit.second_end
    else
      local start = now - (now - limit.edge) % limit.period
      if limit.sliding and start == state.ends then previous = state.current end
      state.ends = start + limit.period
    end
    state.current, state.previous = 0, previous
  end

  local function fits(state, cost)
    local limit = state.limit
    local room = limit.count - cost - state.current
    if state.previous <= room or room < 0 then return room >= 0 end
    local share, remainder = muldiv(state.previous, math.min(state.ends - now, limit.period), limit.period)
    return share < room or (share == room and remainder == 0)
  end

  -- `charged` is the end of the window that a refund goes to.
  local function charge(state, cost, charged)
    if cost <= RESET then
      state.current, state.previous = 0, 0
    elseif cost >= 0 or charged < 0 or charged >= state.ends then
      state.current = add_cost(state.current, cost)
    elseif charged + state.limit.period == state.ends then
      state.previous = add_cost(state.previous, cost)
    end
    state.changed = true
  end

  local function save(state, key)
    local limit = state.limit
    local needed = state.ends - now + (limit.sliding and state.current > 0 and limit.period or 0)
    call('SETEX', key, ttl_seconds(needed), encode('<Bddd', FORMAT, state.ends, state.current, state.previous))
  end

  return { load = load, advance = advance, fits = fits, reserve = charge, charge = charge, save = save }
end
