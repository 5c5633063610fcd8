-- For wrk: posts the first argument, and counts the replies that do not hold the second.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  wrk.method, wrk.body, expected, wrong = "POST", arguments[1], arguments[2], 0
end

function response(status, _, body)
  if status ~= 200 or not body:find(expected, 1, true) then
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
  end
  print(string.format("[%d, %d, %d, %d]", summary.requests, failed, summary.duration, latency:percentile(99)))
end
