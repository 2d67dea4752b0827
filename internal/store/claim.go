package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/message"
	"doorstep/internal/store/link"
	"doorstep/internal/wait"
)

// ErrNoMemory means that the wait for a message's part of MAX_IN_FLIGHT was given up.
var ErrNoMemory = errors.New("the messages in memory have reached MAX_IN_FLIGHT")

var claimScript = newScript[claimRequest, claimReply]("claim")

type claimRequest struct {
	Receipt   receipt          `json:"receipt"`
	Count     int              `json:"count"` // at most
	Bytes     int64            `json:"bytes"` // at most
	Members   []string         `json:"members,omitempty"`
	LeaseFor  millis           `json:"lease_for"`
	Throttle  float64          `json:"throttle"`
	Grace     millis           `json:"grace"` // for which lapsed leases are left to their owners
	LapseCost message.Progress `json:"lapse_cost"`
}

type claimReply struct {
	transitionReply
	Leases []string `json:"leases"`
	Lapsed []string `json:"lapsed"` // the leases that some of them replace
	Needed int64    `json:"needed"` // the size of the next message, if not even that fitted
}

type claim struct {
	request claimRequest
	leases  []*Lease
	needed  int64
}

// Claim leases up to count messages that are due, within the pause and the
// throttle that all sidecars share. Damaged messages are dead-lettered on the way,
// so every lease has its message. In a pulled queue the leases last for visibility.
//
// Memory is taken before a message is leased, so no lease waits for it.
func (q *Queue) Claim(ctx context.Context, count int, visibility time.Duration) ([]*Lease, error) {
	const smallest = 4 << 10
	count = min(count, MaxBatch)
	for least := int64(smallest); ; {
		most := min(int64(count)*max(q.typicalSize.Load(), least), link.MaxBatchBytes)
		c := &claim{request: claimRequest{Count: count, LeaseFor: millisOf(leaseLength)}}
		if q.options.Pulled {
			c.request.LeaseFor = millisOf(visibility)
		}
		leases, err := q.claimWithin(ctx, c, least, most)
		if err != nil || c.needed == 0 {
			return leases, err
		}
		least = c.needed
	}
}

// claimWithin carries out a claim, with as much memory as there is between two bounds.
func (q *Queue) claimWithin(ctx context.Context, c *claim, least, most int64) ([]*Lease, error) {
	memory, err := q.options.Memory.Deliveries.Await(ctx, least, most)
	if err != nil {
		return nil, ErrNoMemory
	}
	c.request.Bytes = memory.Size()
	err = q.claims.Add(0, c).Written()
	var largest int64
	for _, l := range c.leases {
		l.Memory = memory.Split(l.ticket.size)
		largest = max(largest, l.ticket.size)
	}
	memory.Release()
	if err != nil {
		return nil, fmt.Errorf("claim from Redis: %w", err)
	}
	if len(c.leases) == 0 {
		return nil, nil
	}
	q.typicalSize.Store(largest)
	return q.load(ctx, c.leases)
}

// lapseCost is what a lease that has lapsed adds to its message's progress.
//
// A worker that lets a pulled message lapse has had its attempt. Whether a sidecar
// that died had sent the message, nobody knows, so that spends no attempt. Its
// strike ends a message that keeps killing sidecars.
func (q *Queue) lapseCost() message.Progress {
	if q.options.Pulled {
		return message.Progress{Counted: 1}
	}
	return message.Progress{Excused: 1, Strikes: 1}
}

func (q *Queue) claimStep(claims []*claim) link.Step {
	step := &scriptStep[claimRequest, claimReply]{queue: q, script: claimScript}
	for i, c := range claims {
		c.request.Receipt = q.newReceipt("claim" + strconv.Itoa(i))
		if q.options.Pulled {
			c.request.Receipt.Token += receivesSeparator + strconv.Itoa(q.options.MaxReceives)
		}
		c.request.Throttle = q.options.Limits.Throttle
		c.request.Grace = millisOf(q.monitor.grace())
		c.request.LapseCost = q.lapseCost()
		step.requests = append(step.requests, c.request)
	}
	startedAt := time.Now()
	step.finish = func(replies []claimReply, _ error) {
		for i, reply := range replies {
			c, repliedAt := claims[i], time.Now()
			q.quota.observe(reply.usage)
			q.alarm.set(reply.Due)
			c.needed = reply.Needed
			spent := map[string]bool{}
			for _, member := range reply.Lapsed {
				t, _ := parseTicket(member)
				spent[t.key] = t.wasLast()
			}
			for _, member := range reply.Leases {
				lease := newLease(member, reply.Now, repliedAt)
				lease.Spent = spent[lease.ticket.key]
				c.leases = append(c.leases, lease)
			}
			if !q.options.Pulled {
				q.renewer.add(startedAt, c.leases...)
			}
		}
	}
	return step
}

// A message that only a newer sidecar can read is offered again after this long.
const newerFormatDelay = 5 * time.Second

// load gives leases their messages, and returns those that have one. It settles
// the others.
func (q *Queue) load(ctx context.Context, leases []*Lease) (loaded []*Lease, err error) {
	envelopes, err := q.fetch(ctx, leases...)
	var unfit []*Settlement
	for i, l := range leases {
		settlement := l.GiveBack()
		if err == nil {
			settlement = q.unpack(l, envelopes[i])
		}
		if settlement == nil {
			loaded = append(loaded, l)
		} else {
			unfit = append(unfit, settlement)
		}
	}
	_ = q.Settle(ctx, unfit...) // failing that, they lapse
	return loaded, err
}

// reload gives an unloaded lease its message again, for its dead letter.
func (q *Queue) reload(ctx context.Context, s *Settlement) (err error) {
	l := s.Lease
	l.Memory, err = q.options.Memory.Deliveries.Await(ctx, l.ticket.size, l.ticket.size)
	if err != nil {
		return ErrNoMemory
	}
	envelopes, err := q.fetch(ctx, l)
	if err != nil {
		return err
	}
	if instead := q.unpack(l, envelopes[0]); instead != nil {
		*s = *instead
	}
	return nil
}

// fetch reads the leases' envelopes, trying until ctx ends. A missing one comes
// back empty.
func (q *Queue) fetch(ctx context.Context, leases ...*Lease) ([]string, error) {
	var bytes int64
	args := append(make([]any, 0, 2+len(leases)), "HMGET", q.keys.named("bodies"))
	for _, l := range leases {
		bytes += l.ticket.size
		args = append(args, &l.ticket.key)
	}
	for {
		try, cancel := link.WithTimeout(context.WithoutCancel(ctx), bytes)
		envelopes := redis.NewStringSliceCmd(try, args...)
		err := q.client.Process(try, envelopes)
		cancel()
		if err == nil {
			return envelopes.Val(), nil
		}
		if !wait.Sleep(ctx, outagePause) {
			return nil, fmt.Errorf("read messages from Redis: %w", err)
		}
	}
}

// unpack gives l its message, or says what to do with a lease that has none.
func (q *Queue) unpack(l *Lease, envelope string) *Settlement {
	raw := unsafe.Slice(unsafe.StringData(envelope), len(envelope)) // a message's bytes are only ever read
	m, err := message.Decode(raw)
	switch {
	case errors.Is(err, message.ErrNewerFormat):
		q.options.Metrics.Faults.NewerFormat.Inc()
		if q.options.Metrics.Faults.NewerFormat.Get() == 1 {
			q.options.Log.Warn().Err(err).Msg("leaving messages for a newer sidecar")
		}
		return l.Settlement(message.Verdict{Fate: message.Queued, Delay: newerFormatDelay, Progress: l.Progress})
	case err != nil:
		m = message.Message{ID: idInKey(l.ticket.key), ReceivedAt: l.Enqueued, Body: raw}
	case m.Group != "" && l.ticket.position == 0:
		err = errors.New("the message has lost its place in its group")
	}
	l.setMessage(m)
	if err == nil {
		return nil
	}
	s := l.Settlement(message.Failure{Reason: message.Corrupt, Error: err.Error(), Attempts: l.Progress.Attempts()}.Verdict())
	if envelope == "" {
		s.ifMissing, s.Verdict.Failure.Error = true, "the envelope is missing"
	}
	return s
}
