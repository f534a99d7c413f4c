-- wrk sends what @libsql/client sends for one statement.
-- Arguments: prefix of the databases, their number, SQL, a row's text, rows to read (0 to write).
-- luacheck: globals init request done, read globals wrk

local requests = {}
local turn = 0

local function pipeline(database, sql, argument)
  local body = '{"requests":[{"type":"execute","stmt":{"sql":"' .. sql .. '","args":[' .. argument
    .. '],"named_args":[],"want_rows":true}},{"type":"close"}]}'
  return wrk.format("POST", "/db/" .. database .. "/v2/pipeline", { ["Content-Type"] = "application/json" }, body)
end

function init(args)
  local prefix, databases, sql, text, rows = args[1], tonumber(args[2]), args[3], args[4], tonumber(args[5])
  for _ = 1, rows do
    table.insert(requests, pipeline(prefix .. "_0", sql, '{"type":"integer","value":"' .. math.random(rows) .. '"}'))
  end
  for i = 1, rows == 0 and databases or 0 do
    table.insert(requests, pipeline(prefix .. "_" .. (i - 1), sql, '{"type":"text","value":"' .. text .. '"}'))
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

-- wrk pads each slow answer's latency with those of requests that it might have sent meanwhile.
-- pgbench does not, so this takes them out again.
local function quantiles(summary, latency)
  local gap = math.floor(summary.duration / math.floor(summary.requests / tonumber(os.getenv("CONNECTIONS"))))
  local times, padded = {}, {}
  for i = 1, #latency do
    local time, count = latency(i)
    times[i], padded[time] = time, count
  end
  local seen, p50, p99 = 0, nil, nil
  for _, time in ipairs(times) do
    seen = seen + padded[time] - (time > gap and padded[time + gap] or 0)
    p50 = p50 or seen > 0.5 * summary.requests and time
    p99 = p99 or seen > 0.99 * summary.requests and time
  end
  assert(seen == summary.requests, "this wrk pads its latencies in another way")
  return p50, p99
end

function done(summary, latency)
  local e = summary.errors
  print("result:", summary.requests, summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    quantiles(summary, latency))
end
