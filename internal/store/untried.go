package store

import (
	"context"
	"sync"
	"time"
)

// An untriedScan asks a claim for only the messages that have had no attempt.
//
// They have no index of their own, which would cost each waiting message a third more
// memory. But each enters the schedule at its end, due at once, so a cursor finds them
// all while it looks at every other message just once.
type untriedScan struct {
	From   int64  `json:"from"`    // a due time on Redis's clock
	MaxAge millis `json:"max_age"` // or never
}

// scanned says how far a scan has come.
type scanned struct {
	To   int64 `json:"to"`
	More bool  `json:"more"` // there are due messages beyond that
}

type untriedCursor struct {
	mu       sync.Mutex
	hasSince bool
	at       int64
}

// ClaimUntried is [Queue.Claim] for the messages that have had no attempt, and were
// enqueued after since unless that is zero. It leaves all others as they are.
func (q *Queue) ClaimUntried(ctx context.Context, count int, since time.Time) ([]*Lease, error) {
	cursor := &q.untried
	cursor.mu.Lock()
	defer cursor.mu.Unlock()
	if since.IsZero() && cursor.hasSince {
		cursor.at = 0 // it may have passed messages that are wanted now
	}
	cursor.hasSince = !since.IsZero()
	for {
		scan := &untriedScan{From: cursor.at, MaxAge: never}
		if !since.IsZero() {
			scan.MaxAge = millisOf(time.Since(since))
		}
		c := &claim{request: claimRequest{Count: count, LeaseFor: millisOf(leaseLength), Untried: scan}}
		leases, err := q.claim(ctx, c)
		if err != nil {
			return leases, err
		}
		cursor.at = c.scanned.To
		if len(leases) > 0 || !c.scanned.More || ctx.Err() != nil {
			return leases, nil
		}
	}
}
