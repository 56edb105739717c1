-- A log is a list. Each entry holds its time and the running totals before and after it, which wrap.
local function log_shape()
  local WRAP = 2 ^ 52

  local function parse(stored)
    local at, before, after = decode('<ddd', stored, 2)
    return { at = at, before = before, after = after }
  end

  -- Exponential search from index `low` for the first entry that passes `test`. All later ones must pass too.
  local function search(key, low, test)
    local high, found, step = nil, nil, 1
    while low ~= high do
      local index = high and math.floor((low + high) / 2) or low + step - 1
      local stored = call('LINDEX', key, format('%d', index))
      local entry = stored and parse(stored)
      if entry and not test(entry) then low, step = index + 1, step * 2 else high, found = index, entry end
    end
    return low, found
  end

  local function peek(key) return call('LINDEX', key, '-1') end

  local function read(stored, key, limit, commit, need)
    local window, newest = limit.period, stored and parse(stored)
    local state = { key = key, limit = limit, used = 0, newest = false }
    if not newest or newest.at + window <= now then
      if newest and commit then call('DEL', key) end
      return state, 0, 0, 0
    end
    local first, oldest = search(key, 0, function(entry) return entry.at + window > now end)
    state.used, state.newest = (newest.after - oldest.before) % WRAP, newest
    local room, fits_at = limit.count - need, 0
    if room >= 0 and state.used > room then
      local function makes_room(entry) return (newest.after - entry.after) % WRAP <= room end
      fits_at = (makes_room(oldest) and oldest or select(2, search(key, first + 1, makes_room))).at + window
    end
    if first > 0 and commit then call('LTRIM', key, format('%d', first), '-1') end
    return state, state.used, newest.at + window, fits_at
  end

  local function fits(state, cost) return state.used + cost <= state.limit.count end

  local function reserve(state, cost) state.used = add_cost(state.used, cost) end

  local function renew_ttl(state)
    call('EXPIRE', state.key, ttl_seconds(state.newest.at + state.limit.period - now))
  end

  local function push(state, cost)
    local newest = state.newest or { at = -1, after = 0 }
    local after = (newest.after + cost) % WRAP
    if newest.at >= now then
      newest.after = after
      call('LSET', state.key, '-1', encode('<Bddd', FORMAT, newest.at, newest.before, after))
    else
      state.newest = { at = now, before = newest.after, after = after }
      call('RPUSH', state.key, encode('<Bddd', FORMAT, now, newest.after, after))
      renew_ttl(state)
    end
    state.used = state.used + cost
  end

  -- Replaces the entries from `index` on with `tail`, after refunding `amount` from its earliest entries.
  local function rewrite(state, index, tail, amount)
    if index == 0 then call('DEL', state.key) else call('LTRIM', state.key, '0', format('%d', index - 1)) end
    local total, entries = tail[1].before, {}
    for position, entry in ipairs(tail) do
      local cost = (entry.after - entry.before) % WRAP
      local refunded = math.min(cost, amount)
      amount, state.used = amount - refunded, state.used - refunded
      if cost > refunded then
        local after = (total + cost - refunded) % WRAP
        entries[#entries + 1], total = encode('<Bddd', FORMAT, entry.at, total, after), after
      end
      if #entries == 1000 or (position == #tail and #entries > 0) then
        call('RPUSH', state.key, unpack(entries))
        entries = {}
      end
    end
    local stored = peek(state.key)
    state.newest = stored and parse(stored)
    if stored then renew_ttl(state) end
  end

  -- `charged` is when the cost that a refund gives back was charged.
  local function charge(state, cost, charged)
    local key, newest = state.key, state.newest
    if cost >= 0 then
      cost = math.min(cost, MAX_USE - state.used)
      if cost > 0 then push(state, cost) end
    elseif cost <= RESET then
      call('DEL', key)
      state.used, state.newest = 0, false
    elseif newest and charged < 0 then
      local index, entry = search(key, 0, function(entry) return (newest.after - entry.after) % WRAP < -cost end)
      rewrite(state, index, { { at = entry.at, before = entry.before, after = newest.after } }, -cost)
    elseif newest and newest.at >= charged and charged + state.limit.period > now then
      local index = search(key, 0, function(entry) return entry.at >= charged end)
      local tail = call('LRANGE', key, format('%d', index), '-1')
      for position = 1, #tail do tail[position] = parse(tail[position]) end
      rewrite(state, index, tail, -cost)
    end
  end

  return { peek = peek, read = read, fits = fits, reserve = reserve, charge = charge }
end
