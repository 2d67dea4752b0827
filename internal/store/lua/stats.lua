-- Describes a subscription. It writes nothing, but for recording request.client
-- as alive, with its report, and starting an epoch, when a queue asks. See stats.go.

if request.client then
  runEvenIfFull()
  redis.call('ZADD', clients, int(now), request.client)
  if request.report then
    redis.call('HSET', meta, 'report:' .. request.client, cjson.encode(request.report))
  end
end

local epoch, hurriedAt, receipt = unpack(redis.call('HMGET', meta, 'epoch', 'hurried_at', request.receipt or ''))
if request.receipt and not epoch then
  runEvenIfFull()
  epoch = int(now)
  redis.call('HSET', meta, 'epoch', epoch)
end

local sidecars, reports = 0, {}
for _, client in ipairs(redis.call('ZRANGEBYSCORE', clients, int(now - request.alive_for), '+inf')) do
  if string.match(client, '^sidecar:') then
    sidecars = sidecars + 1
    local report = request.wants_reports and redis.call('HGET', meta, 'report:' .. client)
    reports[#reports + 1] = report and cjson.decode(report) or nil
  end
end
local lapsed = redis.call('ZCOUNT', leases, '-inf', int(now))

return cjson.encode(withUsage({
  now = now,
  scheduled = redis.call('ZCARD', schedule),
  due = redis.call('ZCOUNT', schedule, '-inf', int(now)),
  leased = redis.call('ZCARD', leases) - lapsed,
  lapsed = lapsed,
  blocked = redis.call('ZCARD', blocked),
  oldest_age = math.max(now - lowestScore(ages), 0),
  next_due = finite(nextDue(0)),
  dead_letters = redis.call('XLEN', dlqKey),
  archived = redis.call('XLEN', archiveKey),
  archive_bytes = state.archive_bytes + state.archive_sealed_bytes,
  paused = state.paused == 1,
  sidecars = sidecars,
  reports = listOrNil(reports),
  hurried_at = tonumber(hurriedAt),
  epoch = tonumber(epoch),
  receipt = tonumber(receipt),
}))
