-- Ends leases: each message is delivered, queued again, or dead. A lease that is
-- no longer held changes nothing, and is reported as lost. See settle.go.

runEvenIfFull()

local scheduled, gone, unblocked, emptied = {}, {}, {}, {}
local due, delivered, anyBlocked = math.huge, 0, nil

local function reschedule(member, delay)
  due = math.min(due, delay)
  addScored(scheduled, int(now + delay), member)
end

-- Lets the next message of a group go.
local function advance(group)
  anyBlocked = anyBlocked or redis.call('EXISTS', blocked)
  local follower, ticket
  if anyBlocked == 1 then
    follower, ticket = firstBlocked(group)
  end
  if follower then
    reschedule(ticket, 0)
    unblocked[#unblocked + 1] = follower
  else
    emptied[#emptied + 1] = group
  end
end

local function removeFromBacklog(lease)
  local key, size, group, since = parseTicket(lease)
  gone[#gone + 1] = key
  countBacklog(-1, -size, since)
  if group ~= noGroup then
    advance(group)
  end
end

-- Lets the sender's own redelivery of a dead letter through, unless a later message
-- has set the mark again.
local function forgetMark(lease)
  local mark, expiry = markOf(lease)
  if mark and tonumber(redis.call('ZSCORE', marks, mark)) == expiry then
    redis.call('ZREM', marks, mark)
  end
end

local function requeue(lease, newProgress, delay)
  local fixed, _, _, wait, progress = splitTicket(lease)
  reschedule(joinTicket(fixed, wait, newProgress or progress), delay)
end

-- Carries out a settlement whose lease is held. Returns true for a new dead letter.
local function settle(settlement)
  local lease, fate = settlement.lease, settlement.fate
  if fate == 'delivered' then
    delivered = delivered + 1
    removeFromBacklog(lease)
  elseif fate == 'queued' then
    requeue(lease, settlement.progress, settlement.delay or 0)
  elseif fate == 'dead' and not (settlement.if_missing and redis.call('HSTRLEN', bodies, keyOf(lease)) > 0) then
    append(deadLetters, settlement.dead)
    forgetMark(lease)
    removeFromBacklog(lease)
    return true
  else -- the envelope is there after all, or the caller gave no fate
    requeue(lease, nil, 1000)
  end
end

return once(function()
  local members = {}
  for i, settlement in ipairs(request.settlements) do
    members[i] = settlement.lease
  end
  local held = redis.call('ZMSCORE', leases, unpack(members))
  local isEnded, lost, dead = {}, {}, {}
  for i, settlement in ipairs(request.settlements) do
    if not held[i] or isEnded[settlement.lease] then
      lost[#lost + 1] = i - 1
    elseif settle(settlement) then
      dead[#dead + 1] = i - 1
    end
    isEnded[settlement.lease] = true
  end
  variadic('ZADD', schedule, scheduled)
  variadic('ZREM', blocked, unblocked)
  variadic('SREM', groups, emptied)
  variadic('ZREM', leases, members)
  variadic('HDEL', bodies, gone)
  return { lost = listOrNil(lost), dead = listOrNil(dead), delivered = delivered, due = finite(due) }
end)
