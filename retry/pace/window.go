package pace

import (
	"math"
	"time"

	"doorstep/retry"
)

const (
	// firstWindow holds until a call has ended. It is for new pushes, whose senders
	// want the app's own answer.
	firstWindow = 8
	// leastWindow leaves room beside a call that hangs. Only a refusal goes below it.
	leastWindow = 2

	// Each success widens the window by a step, which doubles after a windowful of them,
	// once they have added a whole call.
	stepAfterTimeout = 1.0 / 64
	stepAfterRefusal = 1.0 / 16
	stepAfterOutage  = 1
	largestStep      = 7

	// patience is the share of its timeout that the slowest call should take at most.
	patience = 0.6
	// memory is the calls, beside 16 windowfuls, over which the fastest and the slowest fade.
	memory = 256
)

// A Window bounds one subscription's calls in flight to what its own handler has
// been seen to bear. It is apart from the app's [Limit], so that a handler that
// hangs or sheds load slows no other, and a cheap one vouches for no costly one.
type Window struct {
	timeout time.Duration
	size    float64
	known   bool // some call has succeeded, or been too much
	recent  spread

	begun, lastSuccess int  // calls, by their numbers
	lastRefused        bool // the last call to end got 429 or 503

	step      float64
	successes int // since the step last changed
}

// NewWindow returns the window for a handler of which nothing is known.
func NewWindow(timeout time.Duration) *Window {
	w := &Window{timeout: timeout}
	w.Restart()
	return w
}

// Size is how many calls may be in flight.
func (w *Window) Size() int { return int(w.size) }

// Probation is how many stored messages an untried app gets at once. It
// is what a single worker can do well within the timeout, at 5 s each.
func (w *Window) Probation() int {
	return min(max(int(w.timeout/(7500*time.Millisecond)), leastWindow), firstWindow)
}

// Overloaded reports whether a call has lately timed out or been shed.
func (w *Window) Overloaded() bool { return w.step < largestStep }

// Restart forgets what it has learned, for an app that may have been replaced.
func (w *Window) Restart() {
	*w = Window{timeout: w.timeout, size: firstWindow, step: largestStep, begun: w.begun}
}

// Begin notes a call that makes so many in flight.
func (w *Window) Begin(inFlight int) Place {
	w.begun++
	return Place{w.begun, inFlight}
}

// End notes the result of a call. The width is the app's [Limit.Width].
func (w *Window) End(place Place, result *retry.Result, width float64) {
	// An app that is full refuses the next call too. One that refuses some at random seldom does.
	isFull := result.Throttled() && w.lastRefused
	w.lastRefused = result.Throttled()
	switch {
	case result.Succeeded() && result.JumpedQueue:
	case result.Succeeded():
		w.lastSuccess = max(w.lastSuccess, place.number)
		w.widen(place.inFlight, result.Took, width)
	case isFull && place.inFlight == 1: // no smaller load would have helped
		w.narrow(place.inFlight, 1, stepAfterOutage)
	case isFull:
		w.narrow(place.inFlight, 1, stepAfterRefusal)
	case result.Outcome != retry.TimedOut:
	case place.inFlight > 1 && w.lastSuccess < place.number: // or else it was this message that hung
		w.narrow(place.inFlight, leastWindow, stepAfterTimeout)
	}
}

// narrow takes off only the call that was too much, which leaves as many as the app took.
func (w *Window) narrow(inFlight int, least, step float64) {
	used := min(w.size, max(2*float64(inFlight), firstWindow))
	w.size = max(used-1, least)
	w.step, w.successes, w.known = step, 0, true
}

func (w *Window) widen(inFlight int, took time.Duration, width float64) {
	w.recent.fade(1 / float64(memory+16*w.Size()))
	w.recent.add(took)

	// At worst each worker has a line of calls, all of them as slow as the slowest.
	line := patience * float64(w.timeout) / float64(w.recent.slowest)
	growth := min(line, 1+largestStep)
	// A slow call need not have met a queue. It has not if all are as slow, or if others are far quicker.
	if !w.recent.exceeds(1.25) || took < w.recent.slowest/4 {
		growth = max(growth, leastGrowth)
	}
	tried := max(float64(inFlight)*growth, leastWindow)
	if !w.known { // the first answer shows only that there is one worker
		w.size, w.known = max(growth, leastWindow), true
	}
	// A call that is too many shows that only two calls' time later, so half the growth is the step.
	w.size = max(w.size, min(w.size+min(w.step, (max(line, growth)-1)/2), tried))
	w.size = min(w.size, max(width*line, math.Ceil(width*leastGrowth), leastWindow))

	w.successes++
	if w.successes >= max(w.Size(), int(1/w.step)) {
		w.step, w.successes = min(2*w.step, largestStep), 0
	}
}
