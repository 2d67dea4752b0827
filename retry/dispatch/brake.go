package dispatch

import (
	"sync"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/retry"
	"doorstep/retry/pace"
)

// freshTime is how long a stored push counts as new, which a wave does not slow.
const freshTime = 5 * time.Second

// A brake holds stored messages back from an app that takes none. It applies one
// subscription's [pace.RetryCap] and [pace.Wave], and is safe for concurrent use.
type brake struct {
	capacity *Capacity

	mu      sync.Mutex
	retries pace.RetryCap
	wave    pace.Wave
	heldAt  time.Time // when it last held a message back
}

// A hold says which messages may go. Those that are untried and were stored after
// since always may, and the others as far as the ration goes.
type hold struct {
	pace.Ration
	since time.Time
}

func (h *hold) covers(lease *store.Lease) bool {
	return lease.Progress.Attempts() > 0 || lease.Enqueued.Before(h.since)
}

// succeeded takes the brake off, and reports whether the app had been failing everything.
func (b *brake) succeeded() (recovered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wave = pace.Wave{}
	recovered = b.retries.IsOn()
	if recovered {
		b.capacity.capped.Add(-1)
	}
	b.retries, b.heldAt = pace.RetryCap{}, time.Time{}
	return recovered
}

// release ends a wave that had begun when an operator said `backlog retry`.
func (b *brake) release(saidAt time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wave.Release(saidAt)
}

// rearm makes the next wave a new one, for an app that has gone and may be replaced.
func (b *brake) rearm() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wave = pace.Wave{}
}

// failed notes an attempt that has failed, and the verdict on it.
func (b *brake) failed(result *retry.Result, verdict *message.Verdict, claimed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if verdict.IsPermanent() {
		if claimed {
			b.wave.Died(time.Now())
		}
		return
	}
	wasOn := b.retries.IsOn()
	b.retries.Failed(result.RetryAfter > 0)
	if !wasOn && b.retries.IsOn() {
		b.capacity.capped.Add(1)
	}
}

// hold reports false if the brake is off.
func (b *brake) hold(now time.Time) (h hold, isOn bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.wave.IsOn(now):
		h = hold{b.wave.Ration(now), now.Add(-min(now.Sub(b.wave.Began()), freshTime))}
	case b.retries.IsOn():
		h.Ration = b.retries.Ration(now, b.sharers())
	default:
		return hold{}, false
	}
	if h.Count == 0 {
		b.heldAt = now
	}
	return h, true
}

// spend counts a claimed message against the ration.
func (b *brake) spend(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.wave.IsOn(now) {
		b.wave.Spend()
	} else if b.retries.IsOn() {
		b.retries.Spend(b.sharers())
	}
}

// allowsImmediateRetry is for a new push, which only the cap can slow.
func (b *brake) allowsImmediateRetry(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.retries.IsOn() {
		return true
	}
	if b.retries.Ration(now, b.sharers()).Count == 0 {
		return false
	}
	b.retries.Spend(b.sharers())
	return true
}

func (b *brake) sharers() int { return int(b.capacity.capped.Load()) }

// cause is none unless the brake has lately held a message back.
func (b *brake) cause(now time.Time) pace.Cause {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case now.Sub(b.heldAt) > causeMemory:
		return ""
	case b.wave.IsOn(now):
		return pace.AppRejecting
	case b.retries.IsPolite():
		return pace.AppAsksToWait
	case b.retries.IsOn():
		return pace.AppFailing
	default:
		return ""
	}
}
