package dispatch

import (
	"sync"
	"time"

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

	mu       sync.Mutex
	retries  pace.RetryCap
	wave     pace.Wave
	slowedAt time.Time // when it last held a message back
}

// An allowance says which messages may go: every fresh one, and a ration of the others. A
// message is fresh if it has had no attempt, and was stored after freshAfter.
type allowance struct {
	pace.Ration
	freshAfter time.Time
}

// rations reports whether a claimed message counts against the ration.
func (a *allowance) rations(lease *store.Lease) bool {
	return lease.Progress.Attempts() > 0 || lease.Enqueued.Before(a.freshAfter)
}

// succeeded takes the brake off, and reports whether the app had been failing everything
// for long enough to have retries held back.
func (b *brake) succeeded() (recovered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wave = pace.Wave{}
	if b.retries.IsOn() {
		b.capacity.capped.Add(-1)
		recovered = !b.slowedAt.IsZero()
	}
	b.retries, b.slowedAt = pace.RetryCap{}, time.Time{}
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

// died notes a stored message's permanent failure.
func (b *brake) died(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wave.Died(now)
}

// failed notes any other failure of an attempt.
func (b *brake) failed(result *retry.Result, wasRetry bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wasOn := b.retries.IsOn()
	b.retries.Failed(wasRetry, result.RetryAfter > 0)
	if !wasOn && b.retries.IsOn() {
		b.capacity.capped.Add(1)
	}
}

// allowance reports false if the brake is off.
func (b *brake) allowance(now time.Time) (a allowance, isOn bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.wave.IsOn(now):
		a.Ration = b.wave.Ration(now)
		a.freshAfter = now.Add(-min(now.Sub(b.wave.Began()), freshTime))
	case b.retries.IsOn():
		a.Ration = b.retries.Ration(now, b.sharers())
	default:
		return allowance{}, false
	}
	if a.Count == 0 {
		b.slowedAt = now
	}
	return a, true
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
	case now.Sub(b.slowedAt) > causeMemory:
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
