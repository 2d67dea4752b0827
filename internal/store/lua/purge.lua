-- Removes dead letters, and counts those that were there. It leaves, and counts, any
-- that are being moved, unless into request.moved_into. Safe to repeat. See purge.go.

runEvenIfFull()

local removed, moving, moved = 0, 0, {}
for _, letter in ipairs(request.letters or {}) do
  local destination = destinationOf(letter)
  if destination and destination ~= request.moved_into then
    moving = moving + 1
  else
    removed = removed + (remove(letter) and 1 or 0)
    moved[#moved + 1] = destination and letter.id or nil
  end
end
forgetRemoved()
variadic('HDEL', dlqMoving, moved)
save({})
return cjson.encode({ purged = removed, moving = moving })
