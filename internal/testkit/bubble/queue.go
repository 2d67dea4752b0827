package bubble

import (
	"context"
	"slices"
	"sync"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/internal/wait"
	"doorstep/retry/pace"
)

// A Queue stands in for a [store.Queue] without groups.
type Queue struct {
	// Set these before it is used.
	Outage      error         // what Problem says
	Refusal     error         // of Reserve
	WriteError  error         // of Enqueue
	ConfirmTime time.Duration // from a write to its confirmation
	Sync        time.Duration // what SyncTime says
	ClaimTime   time.Duration

	changed wait.Signal

	mu        sync.Mutex
	waiting   []waiter // soonest first
	held      map[*store.Lease]message.Message
	settled   []Settled
	reserved  map[*store.Arrival]bool
	paused    bool
	mostHeld  int
	hurriedAt time.Time
	report    pace.Report
}

type waiter struct {
	lease *store.Lease
	due   time.Time
}

// A Settled is a message that has left the backlog.
type Settled struct {
	Body string
	message.Verdict
}

// NewQueue returns an empty queue.
func NewQueue() *Queue {
	return &Queue{changed: wait.NewSignal(), held: map[*store.Lease]message.Message{}, reserved: map[*store.Arrival]bool{}}
}

// A State describes a queue at one moment.
type State struct {
	Waiting        []message.Progress
	Held, MostHeld int // leases
	Reserved       int
	Report         pace.Report
	Settled        []Settled
}

// State describes the queue now.
func (q *Queue) State() State {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := State{Report: q.report, Held: len(q.held), MostHeld: q.mostHeld, Reserved: len(q.reserved), Settled: slices.Clone(q.settled)}
	for _, w := range q.waiting {
		s.Waiting = append(s.Waiting, w.lease.Progress)
	}
	return s
}

// Add stores messages that are due now.
func (q *Queue) Add(progress message.Progress, bodies ...string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, body := range bodies {
		m := message.Message{ID: message.NewID(), Method: "POST", Target: []byte("/"), Body: []byte(body)}
		q.carryOut(m, time.Now(), message.Verdict{Fate: message.Queued, Progress: progress})
	}
}

// SetPaused is obeyed at once.
func (q *Queue) SetPaused(paused bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.paused = paused
	q.changed.Send()
}

// LoseLeases gives every lease to another sidecar.
func (q *Queue) LoseLeases() {
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.held)
}

func (q *Queue) carryOut(m message.Message, enqueued time.Time, v message.Verdict) {
	if v.Fate != message.Queued {
		q.settled = append(q.settled, Settled{string(m.Body), v})
		return
	}
	w := waiter{&store.Lease{Message: m, Progress: v.Progress, Enqueued: enqueued}, time.Now().Add(v.Delay)}
	at, _ := slices.BinarySearchFunc(q.waiting, w.due.Add(1), func(w waiter, t time.Time) int { return w.due.Compare(t) })
	q.waiting = slices.Insert(q.waiting, at, w)
	q.changed.Send()
}

func (q *Queue) hold(l *store.Lease) {
	q.held[l] = l.Message.CopyTo(nil)
	q.mostHeld = max(q.mostHeld, len(q.held))
}

func (q *Queue) untilDue() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 || q.paused {
		return time.Hour
	}
	return time.Until(q.waiting[0].due)
}

// The rest is as in store.Queue.

//revive:disable:exported They are documented there.

func (q *Queue) Due() bool { return q.untilDue() <= 0 }

func (q *Queue) AwaitDue(ctx context.Context) bool {
	for ctx.Err() == nil && !q.Due() {
		select {
		case <-ctx.Done():
		case <-q.changed:
		case <-time.After(q.untilDue()):
		}
	}
	return ctx.Err() == nil
}

func (q *Queue) Paused() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.paused
}

func (q *Queue) Claim(_ context.Context, count int, _ time.Duration) ([]*store.Lease, error) {
	return q.claim(count, func(*store.Lease) bool { return true }), nil
}

func (q *Queue) ClaimUntried(_ context.Context, count int, since time.Time) ([]*store.Lease, error) {
	return q.claim(count, func(l *store.Lease) bool { return l.Progress.Attempts() == 0 && !l.Enqueued.Before(since) }), nil
}

func (q *Queue) claim(count int, wanted func(*store.Lease) bool) (leases []*store.Lease) {
	defer time.Sleep(q.ClaimTime)
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	q.waiting = slices.DeleteFunc(q.waiting, func(w waiter) bool {
		if len(leases) == count || q.paused || w.due.After(now) || !wanted(w.lease) {
			return false
		}
		q.hold(w.lease)
		leases = append(leases, w.lease)
		return true
	})
	return leases
}

func (q *Queue) Hurry() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.waiting {
		q.waiting[i].due = time.Now()
	}
	q.hurriedAt = time.Now()
	q.changed.Send()
}

func (q *Queue) HurriedAt() time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.hurriedAt
}

func (q *Queue) Publish(report pace.Report) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.report = report
}

func (q *Queue) Problem() error { return q.Outage }

func (q *Queue) IsHeld(l *store.Lease) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, held := q.held[l]
	return held
}

func (q *Queue) Settle(_ context.Context, settlements ...*store.Settlement) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range settlements {
		m, held := q.held[s.Lease]
		delete(q.held, s.Lease)
		s.Lease.Memory.Release()
		s.Lost = !held
		if held {
			q.carryOut(m, s.Lease.Enqueued, s.Verdict)
		}
	}
	return nil
}

func (q *Queue) Abandon(l *store.Lease) { l.Memory.Release() }

func (*Queue) Sweep(ctx context.Context, _ time.Duration, _ store.Judge) { <-ctx.Done() }

func (q *Queue) Reserve(a *store.Arrival) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.Refusal == nil {
		q.reserved[a] = true
	}
	return q.Refusal
}

func (q *Queue) Unreserve(a *store.Arrival) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.reserved, a)
}

func (q *Queue) Enqueue(arrivals ...*store.Arrival) store.Write {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, a := range arrivals {
		delete(q.reserved, a)
		switch {
		case q.WriteError != nil:
		case a.Wants == store.LeaseAlways, a.Wants == store.LeaseIfFree && !q.paused:
			a.Lease = &store.Lease{Message: a.Message, Progress: a.Verdict.Progress, Enqueued: time.Now()}
			q.hold(a.Lease)
		default:
			q.carryOut(a.Message.CopyTo(nil), time.Now(), a.Verdict)
		}
	}
	w := write{q.WriteError, make(chan struct{})}
	time.AfterFunc(q.ConfirmTime, func() { close(w.done) })
	return w
}

func (q *Queue) SyncTime() time.Duration { return q.Sync }

type write struct {
	err  error
	done chan struct{}
}

func (w write) Written() error { return w.err }

func (w write) Done() <-chan struct{} { return w.done }

func (w write) Confirmed() error {
	<-w.done
	return w.err
}
