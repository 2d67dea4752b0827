package dispatch

import (
	"slices"
	"time"
)

const (
	// reservePatience is how long a claim keeps slots from new pushes. A Redis that
	// is slower than that must not turn away pushes that do not need it.
	reservePatience = 100 * time.Millisecond
	// overloadMemory is for how long after the last push was turned away no other waits.
	overloadMemory = time.Second
)

// A pushLine is the new pushes that wait for a slot.
//
// Below CONCURRENCY a push waits a moment, since the limit may be about to grow, or
// the app be quick. Its sender then gets the app's own answer, and Redis is spared.
// Once one has waited in vain, the app is overloaded, and the next are stored at once.
type pushLine struct {
	pushes       []chan slot
	pushedAt     time.Time
	turnedAwayAt time.Time
}

func (s *slots) isFreeForPush(now time.Time) bool {
	size, taken := s.size(), s.inUse()
	if s.reserved > 0 && now.Sub(s.reservedAt) < reservePatience {
		taken += s.reserved
	}
	// Below four slots the backlog's quarter rounds up. New pushes then get their
	// share by the order of claims.
	backlogWaits := s.wanted && s.used[pushSlot] >= size-(size+3)/4
	return s.open() && !s.clearing && taken < size && !backlogWaits
}

// takeForPush returns a pushSlot if one is free now.
func (s *slots) takeForPush(now time.Time) slot {
	s.lock()
	defer s.unlock()
	s.pushedAt = now
	if len(s.pushes) > 0 || !s.isFreeForPush(now) {
		return slot{}
	}
	return s.give(pushSlot)
}

// takeBeyondLimit returns a pushSlot if CONCURRENCY allows one.
func (s *slots) takeBeyondLimit() slot {
	s.lock()
	defer s.unlock()
	if s.shut() || s.clearing || s.inUse() >= s.ceiling {
		return slot{}
	}
	return s.give(pushSlot)
}

// isWorthWaiting reports whether a push that has found no slot should wait for one.
func (s *slots) isWorthWaiting(now time.Time) bool {
	s.lock()
	defer s.unlock()
	if now.Sub(s.turnedAwayAt) < overloadMemory {
		s.turnedAwayAt = now
		return false
	}
	return s.open() && !s.clearing && s.size() < s.ceiling && s.inUse()+len(s.pushes) < s.ceiling
}

// awaitForPush returns a pushSlot if one comes free in time.
func (s *slots) awaitForPush(patience time.Duration) slot {
	given := make(chan slot, 1)
	s.lock()
	s.pushes = append(s.pushes, given)
	s.capacity.waiting++
	s.offerToPushes()
	s.unlock()
	select {
	case taken := <-given:
		return taken
	case <-time.After(patience):
	}

	s.lock()
	defer s.unlock()
	if slices.Contains(s.pushes, given) {
		s.turnedAwayAt = time.Now()
		for len(s.pushes) > 0 {
			s.answerFirstPush(slot{})
		}
	}
	return <-given
}

func (s *slots) offerToPushes() {
	for len(s.pushes) > 0 {
		switch {
		case !s.open():
			s.answerFirstPush(slot{})
		case s.isFreeForPush(time.Now()):
			s.answerFirstPush(s.give(pushSlot))
		default:
			return
		}
	}
}

func (s *slots) answerFirstPush(given slot) {
	s.pushes[0] <- given
	s.pushes = s.pushes[1:]
	s.capacity.waiting--
}
