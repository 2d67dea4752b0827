package store

import (
	"context"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/store/link"
	"doorstep/internal/wait"
)

// sweepPause parts the steps of a sweep, for Redis's other clients.
const sweepPause = time.Millisecond

// A Judge gives the verdict on a waiting message that gets no attempt.
type Judge func(progress message.Progress, age time.Duration, spent bool) message.Verdict

// Sweep dead-letters what judge finds Dead, until ctx ends. No claim may come
// across such a message soon: the app may be down or busy, the subscription
// paused, or nobody pulling. It looks at lapsed leases and, while some message is
// older than maxAge, at the schedule.
func (q *Queue) Sweep(ctx context.Context, maxAge time.Duration, judge Judge) {
	for pause := link.PollInterval; wait.Sleep(ctx, pause); {
		s := sweep{queue: q, judge: judge}
		stats := q.LastStats()
		if stats.Lapsed > 0 {
			s.pass(ctx, "leases", q.lapseCost(), func(stats *Stats, rank int64) bool { return rank < stats.Lapsed })
		}
		if maxAge > 0 && stats.OldestAge.Duration() >= maxAge {
			// The oldest age is known only to the second.
			s.pass(
				ctx,
				"schedule",
				message.Progress{},
				func(stats *Stats, _ int64) bool { return stats.OldestAge.Duration() >= maxAge+time.Second },
			)
		}
		switch {
		case s.buried > 0:
			pause = sweepPause // the next messages of their groups are in the schedule now
		case s.picked > 0:
			pause = newerFormatDelay // they could not be read, and would only be picked again
		default:
			pause = link.PollInterval
		}
	}
}

type sweep struct {
	queue          *Queue
	judge          Judge
	picked, buried int
}

// pass goes through a sorted set by pages. After a page with nothing to bury, it
// goes on only if that is worthwhile.
func (s *sweep) pass(ctx context.Context, set string, cost message.Progress, worthwhile func(stats *Stats, rank int64) bool) {
	for rank := int64(0); wait.Sleep(ctx, sweepPause); {
		stats, err := s.queue.Stats(ctx)
		if err != nil {
			return
		}
		last := rank + MaxBatch - 1
		if set == "leases" {
			last = min(last, stats.Lapsed-1)
		}
		if last < rank {
			return
		}
		try, cancel := context.WithTimeout(ctx, link.Timeout)
		members := s.queue.client.ZRange(try, s.queue.keys.named(set), rank, last).Val() // or else next time
		cancel()

		c, bytes, looked := s.pick(members, cost, stats.Now)
		buried := s.bury(ctx, c, bytes)
		rank += int64(looked - buried)
		if looked == 0 || buried == 0 && !worthwhile(&stats, rank) {
			return
		}
	}
}

// pick returns a claim for the members that deserve to die, once cost is added to
// their progress. It stops looking when they fill a batch.
func (s *sweep) pick(members []string, cost message.Progress, redisNow int64) (c *claim, bytes int64, looked int) {
	c = &claim{request: claimRequest{Count: MaxBatch, LeaseFor: millisOf(leaseLength)}}
	for ; looked < len(members) && bytes < link.MaxBatchBytes; looked++ {
		t, ok := parseTicket(members[looked])
		spent := t.wasLast()
		t.progress.Counted += cost.Counted
		t.progress.Strikes += cost.Strikes
		if ok && s.judge(t.progress, millis(redisNow-t.since).Duration(), spent).Fate == message.Dead {
			c.request.Members = append(c.request.Members, members[looked])
			bytes += t.size
		}
	}
	return c, bytes, looked
}

func (s *sweep) bury(ctx context.Context, c *claim, bytes int64) (buried int) {
	if len(c.request.Members) == 0 {
		return 0
	}
	leases, _ := s.queue.claimWithin(ctx, c, bytes, bytes) // or else next time
	settlements := make([]*Settlement, len(leases))
	for i, l := range leases {
		settlements[i] = l.Settlement(s.judge(l.Progress, time.Since(l.Enqueued), l.Spent))
	}
	_ = s.queue.Settle(ctx, settlements...) // failing that, they lapse and are swept again
	s.picked += len(c.leases)
	s.buried += len(leases)
	return len(leases)
}
