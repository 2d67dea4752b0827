-- Sets dead letters aside for their move into request.into. From then on no other
-- redrive or purge takes them. Reports those that are gone, and those that are
-- being moved elsewhere. Safe to repeat. See move.go.

runEvenIfFull()

local taken, gone, moving = {}, {}, {}
for i, letter in ipairs(request.letters or {}) do
  if not holds(deadLetters, letter.id) then
    gone[#gone + 1] = i - 1
  elseif (destinationOf(letter) or request.into) ~= request.into then
    moving[#moving + 1] = i - 1
  else
    taken[#taken + 1] = letter.id
    taken[#taken + 1] = request.into
  end
end
variadic('HSET', dlqMoving, taken)
return cjson.encode({ gone = listOrNil(gone), moving = listOrNil(moving) })
