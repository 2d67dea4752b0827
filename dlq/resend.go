package dlq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"doorstep/internal/budget"
	"doorstep/internal/content"
	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/internal/wait"
)

const (
	// tick is the time between the batches of a paced run, unless the rate is too
	// low to fill one that often or too high to fit.
	tick = 20 * time.Millisecond
	// fullPause is the time between looks at a destination that has reached MAX_STORED.
	fullPause = 100 * time.Millisecond
	// maxUnconfirmed batches are more than Redis takes between two syncs.
	maxUnconfirmed = 1024
)

// A Resend puts a stream's entries back to work, in their order. On dead letters it
// is a redrive, which moves each exactly once however often it is run or cut
// off. On the archive it is a replay, which copies.
type Resend struct {
	Selection     Selection
	SourceGroupBy content.Key
	Into          *store.Queue    // nil to count, and change nothing
	Rules         content.Rules   // of the destination
	Memory        *budget.Account // for reading compressed bodies
	Rate          float64         // messages a second; 0 for no limit
	Watcher       Watcher

	pace      *rate.Limiter
	tally     Tally
	finishing *errgroup.Group // a goroutine for each batch that waits for its confirmation
}

// A Watcher follows a [Resend] as it runs.
type Watcher interface {
	// Advanced gives the counts so far.
	Advanced(Tally)
	// Left names an entry that cannot be sent, and why.
	Left(entry *store.Entry, why error)
	// Waiting is called again and again while the destination is at MAX_STORED.
	Waiting(destination string)
}

// A Tally counts what became of the selected entries.
type Tally struct {
	Sent       int `json:"sent"`
	Gone       int `json:"gone"`       // another run had redriven or purged them
	Moving     int `json:"moving"`     // another run is moving them into another subscription
	Filtered   int `json:"filtered"`   // out of a replay, by the destination's filter
	Unkeyed    int `json:"unkeyed"`    // a replay dead-lettered them
	Unreadable int `json:"unreadable"` // likewise
	Left       int `json:"left"`       // where they were, as they cannot be sent
}

// Total is the number of entries that have been dealt with.
func (t Tally) Total() int {
	return t.Sent + t.Gone + t.Moving + t.Filtered + t.Unkeyed + t.Unreadable + t.Left
}

// Run makes one pass. When ctx ends it finishes the batch in hand. The tally
// holds with an error too.
func (r *Resend) Run(ctx context.Context) (Tally, error) {
	r.pace = rate.NewLimiter(rate.Inf, store.MaxBatch)
	if r.Rate > 0 {
		r.pace = rate.NewLimiter(rate.Limit(r.Rate), int(min(max(r.Rate*tick.Seconds(), 1), store.MaxBatch)))
	}
	r.finishing, ctx = errgroup.WithContext(ctx)
	r.finishing.SetLimit(maxUnconfirmed)
	err := r.Selection.Each(ctx, func(page []*store.Entry) error { return r.send(ctx, r.route(ctx, page)) })
	return r.tally, cmp.Or(r.finishing.Wait(), err)
}

// route returns the arrivals to enqueue for a page, and counts the rest.
func (r *Resend) route(ctx context.Context, page []*store.Entry) (arrivals []*store.Arrival) {
	for _, entry := range page {
		arrival, err := r.arrivalFor(ctx, entry)
		switch {
		case err != nil:
			r.tally.Left++
			r.Watcher.Left(entry, err)
		case arrival.Verdict.Fate == message.Filtered, r.Into == nil:
			r.count(arrival)
		default:
			arrivals = append(arrivals, arrival)
		}
	}
	r.Watcher.Advanced(r.tally)
	return arrivals
}

// send enqueues one batch after another, which keeps each group in order.
func (r *Resend) send(ctx context.Context, arrivals []*store.Arrival) error {
	for len(arrivals) > 0 {
		batch := arrivals[:min(len(arrivals), r.pace.Burst())]
		if err := r.pace.WaitN(ctx, len(batch)); err != nil {
			return err
		}
		batch, err := r.reserve(ctx, batch)
		if err != nil {
			return err
		}
		if err := r.commit(context.WithoutCancel(ctx), batch); err != nil {
			return err
		}
		arrivals = arrivals[len(batch):]
		r.Watcher.Advanced(r.tally)
	}
	return nil
}

// reserve returns as many of the first arrivals as fit in MAX_STORED, once one does.
func (r *Resend) reserve(ctx context.Context, arrivals []*store.Arrival) ([]*store.Arrival, error) {
	for n := 0; n < len(arrivals); {
		err := r.Into.Reserve(arrivals[n])
		switch m := &arrivals[n].Message; {
		case err == nil:
			n++
		case n > 0:
			return arrivals[:n], nil
		case !errors.Is(err, store.ErrFull):
			return nil, err
		case !r.Into.Fits(m):
			return nil, fmt.Errorf("message %s is larger than the MAX_STORED of %s", m.ID, r.Into.Name)
		default:
			r.Watcher.Waiting(r.Into.Name)
			if !wait.Sleep(ctx, fullPause) {
				return nil, ctx.Err()
			}
		}
	}
	return arrivals, nil
}

// commit returns once a batch is written, so that the next can follow while it waits
// for its confirmation.
func (r *Resend) commit(ctx context.Context, batch []*store.Arrival) (err error) {
	var move *store.Move
	if source := r.Selection.Stream; source.Kind == store.DeadLetters && source.Name != r.Into.Name {
		move, err = source.BeginMove(ctx, batch, r.Into)
		if err != nil {
			return err
		}
	}
	var wanted []*store.Arrival
	for _, arrival := range batch {
		if arrival.Verdict.Fate == message.Duplicate {
			r.Into.Unreserve(arrival)
		} else {
			wanted = append(wanted, arrival)
		}
	}
	if len(wanted) > 0 {
		write := r.Into.Enqueue(wanted...)
		if err := write.Written(); err != nil {
			return err
		}
		r.finishing.Go(func() error {
			if err := write.Confirmed(); err != nil || move == nil {
				return err
			}
			return move.Finish(ctx)
		})
	}
	for _, arrival := range batch {
		r.count(arrival)
		*arrival = store.Arrival{} // its bytes need not wait too
	}
	return nil
}

func (r *Resend) count(arrival *store.Arrival) {
	switch verdict := arrival.Verdict; {
	case arrival.Moving:
		r.tally.Moving++
	case verdict.Fate == message.Duplicate:
		r.tally.Gone++
	case verdict.Fate == message.Filtered:
		r.tally.Filtered++
	case verdict.Fate == message.Queued:
		r.tally.Sent++
	case verdict.Failure.Reason == message.Unkeyed:
		r.tally.Unkeyed++
	default:
		r.tally.Unreadable++
	}
}
