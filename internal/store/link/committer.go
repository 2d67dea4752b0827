package link

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/socket"
	"doorstep/internal/wait"
)

// A failed batch is sent again, so that one lost reply costs no push a 503.
const (
	MaxTries    = 4
	maxTimeouts = 2
	tryPause    = 20 * time.Millisecond
)

const (
	// quickConfirmation is how long the next batch waits for the last one's
	// confirmation, and so grows. A replica that is near answers within it.
	quickConfirmation = 2 * time.Millisecond
	// confirmStagger is how long written batches wait to share the next confirmation,
	// while an earlier one is still under way.
	confirmStagger = 100 * time.Millisecond
)

// A lane is a [Lane] of any items.
type lane interface{ take() *Batch }

// A committer sends a primary's batches, one round trip after another.
//
// Redis confirms only the writes of the connection that asks, and blocks that
// connection meanwhile. So the committer writes on one connection, hands it over
// to be confirmed, and goes on writing on another.
type committer struct {
	primary *primary
	work    wait.Signal

	mu     sync.Mutex
	line   []lane // those with a batch waiting
	closed bool

	// The rest belongs to run.
	conn                 *redis.Conn // or nil
	unconfirmed          []*Batch    // written on conn
	usedAt, handedOverAt time.Time
	confirming           atomic.Int64 // connections that have been handed over
}

// join puts a lane at the back of the line.
func (c *committer) join(l lane) {
	c.mu.Lock()
	closed := c.closed
	if !closed {
		c.line = append(c.line, l)
	}
	c.mu.Unlock()
	if closed {
		l.take().finishWrite(ErrClosed)
	}
	c.work.Send()
}

// takeBatches takes one batch from each lane in line, until a round trip is full.
func (c *committer) takeBatches() (batches []*Batch) {
	c.mu.Lock()
	line := c.line
	c.line = nil
	c.mu.Unlock()

	var bytes int64
	for len(line) > 0 && bytes < MaxBatchBytes {
		b := line[0].take()
		batches, bytes, line = append(batches, b), bytes+b.bytes, line[1:]
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.line = slices.Insert(c.line, 0, line...)
	return batches
}

// run sends batches until ctx ends, and then those that are left. At that point
// a timeout fails the rest: a hung Redis would hold up the stop for each.
func (c *committer) run(ctx context.Context) {
	for hung := false; !hung || ctx.Err() == nil; {
		batches := c.takeBatches()
		if len(batches) > 0 {
			hung = c.commit(ctx, batches)
		} else if !c.awaitWork(ctx) {
			break
		}
		c.confirmWrites(ctx)
	}
	c.handOver(ctx)

	c.mu.Lock()
	c.closed = true
	line := c.line
	c.mu.Unlock()
	for _, l := range line {
		l.take().finishWrite(ErrClosed)
	}
}

// awaitWork reports false when ctx has ended.
func (c *committer) awaitWork(ctx context.Context) bool {
	var staggered <-chan time.Time
	if len(c.unconfirmed) > 0 {
		staggered = time.After(confirmStagger - time.Since(c.handedOverAt))
	}
	select {
	case <-c.work:
	case <-staggered:
	case <-ctx.Done():
		return false
	}
	return true
}

// commit sends batches until each is written or there is no point in going on,
// and reports whether Redis failed to answer in time.
func (c *committer) commit(ctx context.Context, batches []*Batch) (hung bool) {
	if problem := c.primary.inspector.problem(); problem != nil {
		batches = slices.DeleteFunc(batches, func(b *Batch) bool {
			if b.durable != nil {
				b.finishWrite(problem)
			}
			return b.durable != nil
		})
	}
	if time.Since(c.usedAt) > time.Second {
		c.handOver(ctx) // the pool checks a connection that has been idle
	}
	for try, timeouts := 0, 0; len(batches) > 0; try++ {
		if c.conn == nil {
			c.conn = c.primary.redis.Conn()
		}
		c.usedAt = time.Now()
		c.primary.exchange(ctx, c.conn, batches, try)
		if slices.ContainsFunc(batches, func(b *Batch) bool { return socket.IsTimeout(b.err) }) {
			hung, timeouts = true, timeouts+1
		}
		lastTry := try+1 == MaxTries || timeouts == maxTimeouts || hung && ctx.Err() != nil
		batches = c.finishWrites(batches, lastTry)
		if slices.ContainsFunc(batches, func(b *Batch) bool { return !lacksScript(b.err) }) {
			c.handOver(ctx) // the connection may be broken, or lead to a former primary
			wait.Sleep(ctx, tryPause)
		}
	}
	return hung
}

// finishWrites returns the batches that are worth another try.
func (c *committer) finishWrites(batches []*Batch, lastTry bool) (again []*Batch) {
	for _, b := range batches {
		if b.err != nil && !lastTry && mayPassSoon(b.err) {
			again = append(again, b)
			continue
		}
		if b.err == nil && b.durable != nil {
			c.unconfirmed = append(c.unconfirmed, b)
		}
		b.finishWrite(b.err)
	}
	return again
}

// confirmWrites ends the wait of the written batches, or has it begun if it is their turn.
func (c *committer) confirmWrites(ctx context.Context) {
	switch {
	case len(c.unconfirmed) == 0:
	case c.primary.inspector.trustsWrites():
		finishConfirmations(c.unconfirmed, nil)
		c.unconfirmed = nil
	case c.confirming.Load() == 0 || time.Since(c.handedOverAt) >= confirmStagger:
		select {
		case <-c.handOver(ctx):
		case <-time.After(quickConfirmation):
		}
	}
}

// handOver has any writes on the connection confirmed, and the connection freed.
// The channel is closed when that is done.
func (c *committer) handOver(ctx context.Context) <-chan struct{} {
	conn, batches, done := c.conn, c.unconfirmed, make(chan struct{})
	if conn == nil {
		return nil
	}
	c.conn, c.unconfirmed, c.handedOverAt = nil, nil, time.Now()
	c.confirming.Add(1)
	c.primary.link.loops.Go(func() {
		if len(batches) > 0 {
			finishConfirmations(batches, c.primary.confirm(context.WithoutCancel(ctx), conn))
		}
		_ = conn.Close() // it only goes back to the pool
		c.confirming.Add(-1)
		close(done)
		c.work.Send()
	})
	return done
}
