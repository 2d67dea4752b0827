package dispatch

import (
	"context"
	"time"

	"doorstep/internal/wait"
)

const (
	// gatherTime is how long a claim waits for more slots to come free.
	gatherTime = time.Millisecond
	// lookInterval is how often the backlog looks for the slots that time alone frees.
	lookInterval = 50 * time.Millisecond
	// soloTime is how long an app that has come back gets one stored message at a time.
	// If one of them crashed it, that is then soon found alone.
	soloTime = 250 * time.Millisecond
	// trustTime is how long an answer vouches for an app that has been idle since.
	trustTime = time.Second
)

// A backlogLine is the one goroutine that waits for slots on behalf of the backlog.
type backlogLine struct {
	freed     wait.Signal
	wanted    bool // it is waiting
	clearing  bool // ... for every slot to be free
	gathering int  // ... for more than so many

	reserved   int // for the claims under way
	reservedAt time.Time

	// An app that has worked on nothing lately gets few stored messages at once, so that
	// few die if it has begun to reject them, and none times out if it is small and slow.
	onProbation bool
	trustedAt   time.Time
}

// freeForBacklog is how many more slots a claim may reserve now.
func (s *slots) freeForBacklog() int {
	if !s.open() {
		return 0
	}
	size, now := s.size(), time.Now()
	share := size
	if now.Sub(s.pushedAt) < time.Second {
		share -= size / 4
	}
	if s.inUse() == 0 && now.Sub(s.trustedAt) > trustTime {
		s.onProbation = true
	}
	if s.onProbation {
		share = min(share, s.window.Probation())
	}
	if s.app != nil && now.Sub(s.app.BackAt()) < soloTime {
		share = 1
	}
	return max(min(share-s.used[backlogSlot], size-s.inUse())-s.reserved, 0)
}

// reserve waits until the backlog may have slots, and sets up to most of them aside
// for a claim. It returns 0 if ctx ends first.
func (s *slots) reserve(ctx context.Context, most int) (count int) {
	// Most claims find less than they ask for, so one never sets aside the last quarter.
	full := func() int { return min(most, s.size()-s.size()/4) }
	free := func() int { return min(s.freeForBacklog(), full()) }
	s.await(ctx, func() bool { return free() > 0 })
	// A claim of many costs little more than a claim of one.
	gathering, cancel := context.WithTimeout(ctx, gatherTime)
	defer cancel()
	s.await(gathering, func() bool {
		s.gathering = (full() - 1) / 2
		return s.onProbation || free() > s.gathering
	})
	s.await(ctx, func() bool {
		count = free()
		s.addReserved(count)
		s.reservedAt = time.Now()
		return count > 0
	})
	return count
}

func (s *slots) addReserved(count int) {
	s.reserved += count
	s.capacity.take(s, count)
}

// takeReserved returns a backlogSlot, unless the app has gone down, the sidecar
// has drained, or pushes have taken the slots of a slow claim.
func (s *slots) takeReserved() slot {
	s.lock()
	defer s.unlock()
	if !s.open() || s.inUse() >= s.ceiling {
		return slot{}
	}
	s.addReserved(-1)
	return s.give(backlogSlot)
}

// unreserve frees what a claim has not used.
func (s *slots) unreserve(count int) {
	s.lock()
	defer s.unlock()
	s.addReserved(-count)
	s.capacity.offer()
}

// takeAlone waits for the aloneSlot, and turns pushes away meanwhile. It gives up
// when ctx ends, no slot is to be had, or unwanted says so.
func (s *slots) takeAlone(ctx context.Context, unwanted func() bool) (alone slot) {
	s.await(ctx, func() bool {
		if !s.open() || unwanted() {
			return true
		}
		s.clearing = true
		if s.inUse() == 0 {
			alone = s.give(aloneSlot)
		}
		return alone.kind == aloneSlot
	})
	return alone
}

// awaitIdle waits until no slot is in use.
func (s *slots) awaitIdle() {
	s.await(context.Background(), func() bool {
		s.clearing = true
		return s.inUse() == 0
	})
}

// await calls done, under the lock, until it reports true or ctx ends.
func (s *slots) await(ctx context.Context, done func() bool) {
	s.lock()
	defer s.unlock()
	for ctx.Err() == nil && !done() {
		s.wanted = true
		s.capacity.waiting++
		s.unlock()
		select {
		case <-ctx.Done():
		case <-s.freed:
		case <-time.After(lookInterval):
		}
		s.lock()
		s.capacity.waiting--
	}
	s.wanted, s.clearing, s.gathering = false, false, 0
}

func (s *slots) offerToBacklog() {
	if s.wanted && (s.clearing || s.size()-s.inUse()-s.reserved > s.gathering) {
		s.freed.Send()
	}
}
