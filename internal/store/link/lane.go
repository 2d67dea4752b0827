package link

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// MaxBatchBytes is what one batch, and one round trip, holds before it is full.
// With the lanes' own limits, it keeps each script within a few milliseconds.
const MaxBatchBytes = 4 << 20

// A Step is the commands of one batch or poll. They must be safe to send again,
// since a timeout leaves it unknown whether they ran.
type Step interface {
	// Send adds the commands to a pipeline. The first try is 0; on later ones the
	// server may lack the scripts.
	Send(ctx context.Context, pipe redis.Pipeliner, try int)
	// Receive reads their answers.
	Receive(ctx context.Context) error
	// Finish is called once, with the last try's error, also if nothing was sent.
	Finish(err error)
}

// A DurableStep is one whose writes are confirmed, and is not sent to an unfit primary.
type DurableStep interface {
	Step
	// Confirmed is called once they are as safe as DURABILITY asks.
	Confirmed()
}

// A Batch is items that share a step. There is no timer: a batch is whatever
// gathered in its lane while the round trip before it was in Redis.
type Batch struct {
	step    Step
	bytes   int64
	durable DurableStep // the step, if it is one

	written, confirmed chan struct{}
	err, confirmErr    error
}

// Written waits until Redis has run the batch, or the committer has given up. Only
// then may the bytes of its items be used again.
func (b *Batch) Written() error {
	<-b.written
	return b.err
}

// Confirmed waits until the batch of a [DurableStep] is as safe as DURABILITY
// asks. After an error it may or may not be in Redis.
func (b *Batch) Confirmed() error {
	<-b.confirmed
	return b.confirmErr
}

// Done is closed when [Batch.Confirmed] would return.
func (b *Batch) Done() <-chan struct{} { return b.confirmed }

// finishWrite ends the wait for the write, and for the confirmation if none is to come.
func (b *Batch) finishWrite(err error) {
	b.err = err
	b.step.Finish(err)
	close(b.written)
	if err != nil || b.durable == nil {
		finishConfirmations([]*Batch{b}, err)
	}
}

func finishConfirmations(batches []*Batch, err error) {
	for _, b := range batches {
		if err == nil && b.durable != nil {
			b.durable.Confirmed()
		}
		b.confirmErr = err
		close(b.confirmed)
	}
}

// A Lane gathers one subscription's work of one kind into batches, which are sent
// in their order.
type Lane[T any] struct {
	Home     *Home
	MaxItems int
	NewStep  func(items []T) Step

	mu      sync.Mutex
	waiting []*openBatch[T] // oldest first; while there are any, the lane is in line at a committer
}

type openBatch[T any] struct {
	Batch
	items []T
}

// Add puts items of so many bytes in one batch, and returns it.
func (l *Lane[T]) Add(bytes int64, items ...T) *Batch {
	l.mu.Lock()
	count := len(l.waiting)
	if count == 0 || !l.fits(l.waiting[count-1], bytes, len(items)) {
		batch := Batch{written: make(chan struct{}), confirmed: make(chan struct{})}
		l.waiting = append(l.waiting, &openBatch[T]{Batch: batch})
	}
	last := l.waiting[len(l.waiting)-1]
	last.bytes += bytes
	last.items = append(last.items, items...)
	l.mu.Unlock()

	if count == 0 {
		l.Home.current().committer.join(l)
	}
	return &last.Batch
}

func (l *Lane[T]) fits(b *openBatch[T], bytes int64, items int) bool {
	return len(b.items)+items <= l.MaxItems && (bytes == 0 || b.bytes+bytes <= MaxBatchBytes)
}

// take closes the oldest batch. If more wait, the lane goes to the back of the
// line, so that a subscription's flood delays another by one batch at most.
func (l *Lane[T]) take() *Batch {
	l.mu.Lock()
	oldest := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	more := len(l.waiting) > 0
	l.mu.Unlock()

	if more {
		l.Home.current().committer.join(l)
	}
	oldest.step = l.NewStep(oldest.items)
	oldest.durable, _ = oldest.step.(DurableStep)
	return &oldest.Batch
}
