-- For wrk: sends a file's NUL-terminated requests in a cycle, and prints the fields of `Load` on the last line.
-- It prints "ready" once answers are coming. Its arguments are the file, the number of connections and any settlement.
-- Given a settlement, as a JSON object, it also posts each ticket that it is answered with to /v1/settle.
local requests, position, tickets, worker = {}, 0, {}, nil
settled = 0

function setup(thread)
  worker = thread
end

local function collect_tickets(_, headers, body)
  tickets[#tickets + 1] = headers["weirgate-ticket"] or headers["Weirgate-Ticket"]
  for ticket in body:gmatch('"ticket":"([^"]+)"') do
    tickets[#tickets + 1] = ticket
  end
  if body:find('^{"settled"') then
    settled = settled + 1
  end
end

local settlement_end, calls_until_ready

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  for text in file:read("*a"):gmatch("(%Z+)%z") do
    requests[#requests + 1] = text
  end
  file:close()
  if arguments[3] then
    -- wrk hands responses to Lua, which slows the load, only if this function exists.
    response = collect_tickets
    settlement_end = arguments[3] == "{}" and "}" or "," .. arguments[3]:sub(2)
  end
  -- wrk asks for one request to check it, one for each connection, and then one after each answer.
  calls_until_ready = tonumber(arguments[2]) + 2
end

function request()
  if calls_until_ready > 0 and (settled > 0 or not settlement_end) then
    calls_until_ready = calls_until_ready - 1
    if calls_until_ready == 0 then
      print("ready")
      io.flush()
    end
  end
  local ticket = table.remove(tickets)
  if ticket then
    return wrk.format("POST", "/v1/settle", {}, '{"ticket":"' .. ticket .. '"' .. settlement_end)
  end
  position = position % #requests + 1
  return requests[position]
end

function done(summary)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  local settlements = worker:get("settled")
  print(string.format("%d %d %d %d", summary.requests - settlements, errors.status, broken, settlements))
end
