-- Weirgate 0.1.0 keeps bans and overrides in a plain hash beside a version, and goes on writing there during a rolling
-- upgrade. Whenever that version changes, the hash is compared with the records, a page in each call.
--
-- A record that is in both is marked with `generation`. If the old hash expires or is evicted the generation moves on,
-- so that its records are not taken to have been removed.

local old_hash, longer_wins = KEYS[4], ARGV[5] == 'longer wins'
local has_old_hash = old_hash and exists(old_hash)
local IMPORT_PAGE = 500

local function old_version() return call('HGET', old_hash, 'version') or '0' end

-- Brings one record up to date with the old hash's `old`, and returns it as it is then stored.
local function import(field, old)
  local stored = call('HGET', records, field)
  local is_shared = stored and stored:byte(10) == generation
  if not check_format(old) then
    if not is_shared then return stored end
    remove(field)
    return false
  end
  local expiry, value = expiry_of(old), old:sub(10)
  if is_shared then
    if expiry == expiry_of(stored) and value == stored:sub(11) then return stored end
  elseif expiry <= now or (stored and longer_wins and expiry_of(stored) > expiry) then
    -- An old node may ban a client for a minute, not knowing that it is banned for good.
    return stored
  end
  write(field, value, expiry, generation)
  return call('HGET', records, field)
end

local function import_field(field) return import(field, call('HGET', old_hash, field)) end

-- Changes or removes a record that old nodes have too. Returns whether they had it.
local function export(field, value, expiry)
  if not has_old_hash or not call('HGET', old_hash, field) then return false end
  if value then
    call('HSET', old_hash, field, encode('<Bd', FORMAT, expiry) .. value)
  else
    call('HDEL', old_hash, field)
  end
  local version = old_version()
  local next_version = integer(math.max(tonumber(version) + 1, clock))
  call('HSET', old_hash, 'version', next_version)
  if call('HGET', records, 'imported') == version then call('HSET', records, 'imported', next_version) end
  return true
end

-- A pass scans the old hash for what was written, and then the log for what was removed. Returns whether it goes on.
local function import_page()
  local imported, pass = call('HGET', records, 'imported'), call('HGET', records, 'pass')
  if not has_old_hash then
    if imported then
      call('HDEL', records, 'imported', 'pass')
      generation = generation % 255 + 1
    end
    return false
  end
  if not pass then
    local version = old_version()
    if version == imported then return false end
    call('HSET', records, 'imported', version)
    pass = 'scan 0'
  end
  local step, position = pass:match('(%a+) (%d+)')
  if step == 'scan' then
    local page = redis.pcall('HSCAN', old_hash, position, 'COUNT', integer(IMPORT_PAGE))
    -- The ACL in 0.1.0's manual lacks HSCAN.
    if page.err then page = { '0', call('HGETALL', old_hash) } end
    for index = 1, #page[2], 2 do
      if page[2][index] ~= 'version' then import(page[2][index], page[2][index + 1]) end
    end
    if page[1] == '0' then step = 'log' end
    position = page[1]
  end
  if step == 'log' then
    local fields, last, has_more = read_log(tonumber(position), IMPORT_PAGE)
    for _, field in ipairs(fields) do import_field(field) end
    position = has_more and integer(last)
  end
  if position then call('HSET', records, 'pass', step .. ' ' .. position) else call('HDEL', records, 'pass') end
  return position ~= false
end
