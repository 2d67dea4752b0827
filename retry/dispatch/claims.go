package dispatch

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/internal/wait"
	"doorstep/retry"
)

const (
	// claimPause follows a claim that failed.
	claimPause = 250 * time.Millisecond
	// maxClaims is how many claims overlap behind a backlog, since a fast app would
	// wait for Redis between them.
	maxClaims = 2
	// brakePause is the longest between two looks for new messages while the brake is on.
	brakePause = 100 * time.Millisecond
)

// claimLoop takes stored messages as they fall due, until the drain. It reserves
// slots before it claims, so that no lease waits for one.
func (d *Dispatcher) claimLoop() {
	var overlapping errgroup.Group // none of which fails
	var backlogged atomic.Bool
	overlapping.SetLimit(maxClaims)
	defer overlapping.Wait() //nolint:errcheck // as above
	for most := store.MaxBatch; d.Queue.AwaitDue(d.claiming); {
		count := d.slots.reserve(d.claiming, most)
		if count == 0 {
			return
		}
		if _, braking := d.brake.allowance(time.Now()); backlogged.Load() && !braking {
			overlapping.Go(func() error {
				started, _ := d.claim(count, false)
				backlogged.CompareAndSwap(true, started == count)
				return nil
			})
			continue
		}
		started, suspect := d.claim(count, true)
		backlogged.Store(started == count)
		most = store.MaxBatch
		if suspect != nil {
			most = 1 // suspects come in runs, and all but one would have to go back
			d.startAlone(suspect)
		}
	}
}

// claim starts a delivery for each message that it gets and that deserves one. It
// returns one suspect if that is wanted, and gives back the rest, so that a crash
// strikes only that one.
func (d *Dispatcher) claim(count int, wantsSuspect bool) (started int, suspect *store.Lease) {
	leases, pause, err := d.lease(count)
	var untried []*store.Settlement
	for _, lease := range leases {
		verdict, isSuspect := d.untried(lease), lease.Progress.Strikes >= retry.SuspectStrikes
		switch {
		case verdict.Fate == message.Dead:
		case isSuspect && wantsSuspect && suspect == nil:
			suspect = lease
			continue
		case !isSuspect && d.start(lease, d.slots.takeReserved()):
			started++
			continue
		}
		untried = append(untried, lease.Settlement(verdict))
	}
	d.slots.unreserve(count - started)
	d.settle(untried...)
	if err != nil {
		d.Log.Debug().Err(err).Msg("claim failed") // the link reports outages
		pause = claimPause
	}
	if pause > 0 {
		wait.Sleep(d.claiming, pause)
	}
	return started, suspect
}

// lease leases up to count messages that the brake lets go. If that has stopped all
// that are due, it also says how long to leave them.
func (d *Dispatcher) lease(count int) (leases []*store.Lease, pause time.Duration, err error) {
	allowed, braking := d.brake.allowance(time.Now())
	if !braking {
		leases, err = d.Queue.Claim(d.claiming, count, 0)
		return leases, 0, err
	}
	leases, err = d.Queue.ClaimUntried(d.claiming, count, allowed.freshAfter)
	switch {
	case err != nil, len(leases) == count:
		return leases, 0, err
	case allowed.Count == 0 && len(leases) == 0:
		return nil, min(allowed.Next, brakePause), nil
	case allowed.Count == 0:
		return leases, 0, nil
	}
	rationed, err := d.Queue.Claim(d.claiming, min(count-len(leases), allowed.Count), 0)
	for _, lease := range rationed {
		if allowed.rations(lease) {
			d.brake.spend(time.Now())
		}
	}
	return append(leases, rationed...), 0, err
}

// startAlone starts a delivery when no other is under way, unless by then the
// message should not be sent.
func (d *Dispatcher) startAlone(suspect *store.Lease) {
	s := d.slots.takeAlone(d.claiming, func() bool {
		return d.Queue.Paused() || !d.Queue.IsHeld(suspect) || d.untried(suspect).Fate == message.Dead
	})
	if !d.start(suspect, s) {
		d.settle(suspect.Settlement(d.untried(suspect)))
	}
}

// start reports false if there is no slot.
func (d *Dispatcher) start(lease *store.Lease, s slot) bool {
	if s.kind == noSlot {
		return false
	}
	delivery := Delivery{dispatcher: d, slot: s, Progress: lease.Progress}
	delivery.Continue(lease)
	return true
}
