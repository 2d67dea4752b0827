-- Stops or resumes deliveries. Safe to repeat. See SetPaused in store.go.

runEvenIfFull()

state.paused = request.paused and 1 or 0
save({})
return '{}'
