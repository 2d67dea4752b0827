// Package dlq works on what a subscription keeps: its dead letters and its
// archive. It selects entries, writes them out, purges them, and sends them
// again. All of it streams, so memory does not grow with the number of entries.
package dlq

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/retry"
)

// A Selection picks entries of a stream. An entry must meet every condition
// that is set, and any one value of a list.
type Selection struct {
	Stream   store.Stream
	IDs      []message.ID
	Reasons  []message.Reason
	Statuses retry.Statuses
	Groups   []string
	// Since and Until are inclusive. They apply to the time at which a letter
	// died, and to the time at which an archived message was received.
	Since, Until time.Time
	Limit        int // the oldest so many; 0 for all
}

// archiveSlack is how far the archive's own order, which follows Redis's clock,
// is taken to stray from the times of receipt, which follow the sidecars'.
const archiveSlack = 5 * time.Minute

func (s *Selection) matches(e *store.Entry) bool {
	at := e.AddedAt
	if s.Stream.Kind == store.Archive && !e.Message.ReceivedAt.IsZero() {
		at = e.Message.ReceivedAt
	}
	return at.UnixMilli() >= s.Since.UnixMilli() && (s.Until.IsZero() || !at.After(s.Until)) &&
		allows(s.IDs, e.Message.ID) && allows(s.Reasons, e.Failure.Reason) && allows(s.Groups, e.Message.Group) &&
		(len(s.Statuses) == 0 || s.Statuses.Has(e.Failure.Status))
}

func allows[T comparable](wanted []T, value T) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

// Each visits the selected entries, oldest first, in pages of at most
// [store.MaxBatch], until there is an error. It leaves out what is added after it
// began, and reads the next page during each visit.
func (s *Selection) Each(ctx context.Context, visit func(page []*store.Entry) error) error {
	pages := make(chan []*store.Entry)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(pages)
		return s.scan(ctx, pages)
	})
	both.Go(func() error {
		for page := range pages {
			if err := visit(page); err != nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

func (s *Selection) scan(ctx context.Context, pages chan<- []*store.Entry) error {
	from, to := s.Since, s.Until
	if s.Stream.Kind == store.Archive {
		from = from.Add(-archiveSlack)
	}
	if s.Stream.Kind == store.Archive && !to.IsZero() {
		to = to.Add(archiveSlack)
	}
	found := 0
	for page, err := range s.Stream.Pages(ctx, from, to) {
		if err != nil {
			return err
		}
		page = slices.DeleteFunc(page, func(e *store.Entry) bool { return !s.matches(e) })
		if s.Limit > 0 {
			page = page[:min(len(page), s.Limit-found)]
		}
		if len(page) == 0 {
			continue
		}
		select {
		case pages <- page:
			found += len(page)
		case <-ctx.Done():
			return ctx.Err()
		}
		if found == s.Limit {
			break
		}
	}
	return nil
}

// Count returns the number of selected entries.
func (s *Selection) Count(ctx context.Context) (count int, err error) {
	conditions := len(s.IDs) + len(s.Reasons) + len(s.Statuses) + len(s.Groups) + s.Limit
	if s.Stream.Kind == store.DeadLetters && conditions == 0 && s.Since.IsZero() && s.Until.IsZero() {
		stats, err := s.Stream.Stats(ctx)
		return int(stats.DeadLetters), err
	}
	err = s.Each(ctx, func(page []*store.Entry) error {
		count += len(page)
		return nil
	})
	return count, err
}

// Purge deletes the selected dead letters. Its counts hold with an error too. When ctx
// ends it finishes the page in hand.
func (s *Selection) Purge(ctx context.Context) (all store.Purged, err error) {
	err = s.Each(ctx, func(page []*store.Entry) error {
		purged, err := s.Stream.Purge(context.WithoutCancel(ctx), page)
		all = store.Purged{Removed: all.Removed + purged.Removed, Moving: all.Moving + purged.Moving}
		return err
	})
	return all, err
}
