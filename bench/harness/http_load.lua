-- For wrk: sends a file's NUL-terminated requests in a cycle, and prints the fields of `Load` on the last line.
local requests, position = {}, 0

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  for text in file:read("*a"):gmatch("(%Z+)%z") do
    requests[#requests + 1] = text
  end
  file:close()
end

function request()
  position = position % #requests + 1
  return requests[position]
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format("%d %d %d %d", summary.requests, errors.status, broken, latency:percentile(99)))
end
