-- Makes a page of the scheduled messages due now, the latest first, and tells the sidecars
-- to end any wave. Safe to repeat. See hurry.go.

runEvenIfFull()

local latest = request.below > 0 and int(request.below) or '+inf'
local page = redis.call('ZREVRANGEBYSCORE', schedule, latest, '(' .. int(now), 'WITHSCORES', 'LIMIT', '0', request.count)
local hurried = {}
for i = 1, #page, 2 do
  addScored(hurried, int(now), page[i])
end
variadic('ZADD', schedule, hurried)
redis.call('HSET', meta, 'hurried_at', int(now))
return cjson.encode({ hurried = #page / 2, reached = tonumber(page[#page]) })
