package dispatch

import (
	"time"

	"doorstep/internal/wait"
	"doorstep/proxy/app"
	"doorstep/retry"
	"doorstep/retry/pace"
)

// A slot is the right to have one request in flight to the app.
type slot struct {
	kind slotKind
	// soleAs is the value of slots.given when this one was given, or 0 if others were in use.
	soleAs            int64
	inLimit, inWindow pace.Place
}

type slotKind uint8

const (
	noSlot      slotKind = iota
	pushSlot             // for a push that has just arrived
	backlogSlot          // for a claimed message
	aloneSlot            // for a suspect, while there is no other
)

// slots shares one subscription's part of the app between new pushes and the backlog.
// While both want slots, each gets at least a quarter.
type slots struct {
	capacity  *Capacity      // whose lock guards the rest
	ceiling   int            // CONCURRENCY
	app       *app.App       // gets no slot while it is down; nil if that makes no difference
	readiness *app.Readiness // likewise while it is not ready; or nil
	window    *pace.Window

	used    [aloneSlot + 1]int
	taken   int // those, and the reserved ones
	given   int64
	closed  bool // this sidecar delivers no more
	wasFull bool // since the last report

	pushLine
	backlogLine
}

func newSlots(to Destination, holdsWhenDown bool) *slots {
	s := &slots{capacity: to.Capacity, ceiling: to.Concurrency, readiness: to.Readiness, window: pace.NewWindow(to.Client.Timeout())}
	if holdsWhenDown {
		s.app = to.Client.App
	}
	s.freed = wait.NewSignal()
	to.Capacity.join(s)
	return s
}

func (s *slots) lock()   { s.capacity.mu.Lock() }
func (s *slots) unlock() { s.capacity.mu.Unlock() }

// size is how many slots there are now.
func (s *slots) size() int { return min(s.ceiling, s.window.Size(), s.capacity.shareOf(s)) }

func (s *slots) inUse() int { return s.used[pushSlot] + s.used[backlogSlot] + s.used[aloneSlot] }

func (s *slots) shut() bool { return s.closed || s.used[aloneSlot] > 0 || s.app != nil && s.app.Down() }

func (s *slots) open() bool { return !s.shut() && (s.readiness == nil || s.readiness.Ready()) }

func (s *slots) give(kind slotKind) slot {
	c := s.capacity
	s.given++
	s.used[kind]++
	c.inUse++
	c.take(s, 1)
	given := slot{kind: kind, inLimit: c.limit.Begin(c.inUse), inWindow: s.window.Begin(s.inUse())}
	if s.inUse() == 1 {
		given.soleAs = s.given
	}
	s.wasFull = s.wasFull || s.inUse() >= s.size()
	return given
}

// release frees a slot, and learns from the last attempt that it was used for.
func (s *slots) release(held slot, result *retry.Result) {
	c, now := s.capacity, time.Now()
	s.lock()
	defer s.unlock()
	s.used[held.kind]--
	c.inUse--
	c.take(s, -1)
	c.limit.End(held.inLimit, result.Succeeded() && !result.JumpedQueue, result.Took, now)
	s.window.End(held.inWindow, result, c.limit.Width())
	if result.Succeeded() || result.Status >= 500 && !result.Throttled() { // no message dies of that at once
		s.onProbation, s.trustedAt = false, now
	}
	c.offer()
}

func (s *slots) offer() {
	s.offerToPushes()
	s.offerToBacklog()
}

// wasAlone reports whether no other slot has been in use since this one was given.
func (s *slots) wasAlone(held slot) bool {
	s.lock()
	defer s.unlock()
	return held.soleAs == s.given
}

// restart begins gently again, with an app that has been away or failing, and may be another.
func (s *slots) restart() {
	s.lock()
	defer s.unlock()
	s.window.Restart()
	s.onProbation = true
	s.offer()
}

// describe returns the most slots that there can be now, and whether the app's pace
// has left the subscription short of them since the last call.
func (s *slots) describe() (limit int, busy bool) {
	s.lock()
	defer s.unlock()
	shared := s.capacity.limit
	limit = min(s.ceiling, s.window.Size(), shared.Size())
	busy = s.wasFull && limit < s.ceiling && (shared.Crowded() || s.window.Overloaded())
	s.wasFull = s.inUse() >= limit
	return limit, busy
}

// close refuses slots for good.
func (s *slots) close() {
	s.lock()
	defer s.unlock()
	s.closed = true
	s.offerToPushes()
}
