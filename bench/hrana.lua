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

function done(summary, latency)
  local e = summary.errors
  print("result:", summary.requests, summary.duration, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50), latency:percentile(99))
end
