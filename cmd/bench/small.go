package main

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// fixedConcurrency is Doorstep's default ceiling.
const fixedConcurrency = 128

// smallTimeout stands in for the default of 15 s. With the costs, it is a fifth of life size.
const smallTimeout = 3 * time.Second

// A shape is an app with so many workers. The cost of a message depends on its
// place in the backlog, from 0 to 1, and on its number.
type shape struct {
	workers int
	cost    func(progress float64, id int) time.Duration
}

func steady(workers int, cost time.Duration) *shape {
	return &shape{workers, func(float64, int) time.Duration { return cost }}
}

// bimodal has one message in ten cost a hundred times what the others do.
func bimodal(workers int, costly time.Duration) *shape {
	return &shape{workers, func(_ float64, id int) time.Duration {
		if id*2654435761>>16%10 == 0 { // a hash, so that they come unevenly
			return costly
		}
		return costly / 100
	}}
}

// changing has the second part of the backlog, from the given point, cost something else.
func changing(workers int, before, after time.Duration, at float64) *shape {
	return &shape{workers, func(progress float64, _ int) time.Duration {
		if progress < at {
			return before
		}
		return after
	}}
}

// A smallApp makes calls wait their turn for a worker.
type smallApp struct {
	*shape
	backlog int
	busy    chan struct{}

	worked, late atomic.Int64 // nanoseconds, and calls that took longer than smallTimeout
	mu           sync.Mutex
	waits        []time.Duration // for a worker
}

func (a *smallApp) work(id int) {
	arrived := time.Now()
	a.busy <- struct{}{}
	began := time.Now()
	time.Sleep(a.cost(float64(id)/float64(a.backlog), id))
	a.worked.Add(int64(time.Since(began)))
	<-a.busy
	if time.Since(arrived) > smallTimeout {
		a.late.Add(1)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waits = append(a.waits, began.Sub(arrived))
}

// measureSmallApp drains a backlog into an app of the work's shape, from a cold start.
func measureSmallApp(ctx context.Context, t *trial) error {
	small := t.app.small
	t.set("TIMEOUT=" + smallTimeout.String())
	deliver := func() error { return t.startSidecars(ctx, delivering) }
	if t.contender == fixed {
		deliver = func() error { return t.sendAtFixedConcurrency(ctx) }
	} else if err := t.fillAndStop(ctx, ingestOnly); err != nil {
		return err
	}
	start := time.Now()
	if err := deliver(); err != nil {
		return err
	}
	if err := t.ledger.await(ctx); err != nil {
		return err
	}
	took := time.Since(start)
	small.mu.Lock()
	defer small.mu.Unlock()
	slices.Sort(small.waits)
	t.figures[appUse] = float64(small.worked.Load()) / float64(took) / float64(min(small.workers, fixedConcurrency))
	t.figures[appWait] = small.waits[len(small.waits)/2].Seconds()
	t.figures[timeouts] = float64(small.late.Load())
	return nil
}

// sendAtFixedConcurrency is the load generator calling the app itself. It waits for every
// answer, where a real sender would time out and add its retries to the queue.
func (t *trial) sendAtFixedConcurrency(ctx context.Context) error {
	t.fronts, t.work.connections = []string{t.appAddress}, fixedConcurrency
	return t.fill(ctx)
}
