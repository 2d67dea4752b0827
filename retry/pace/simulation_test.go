package pace_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"doorstep/retry"
	"doorstep/retry/pace"
)

const (
	timeout = 15 * time.Second
	// shedTime is how long the app takes to answer 503.
	shedTime = time.Millisecond
)

// A cost gives the time that a call takes, at a point from 0 to 1 of the simulation.
type cost func(progress float64, chance *rand.Rand) time.Duration

// A simulation drains an endless backlog into an app with so many workers and a listen
// queue. As in real servers, a call whose caller has given up is still worked on.
type simulation struct {
	workers  int
	cost     cost
	sheds    bool    // it answers 503 in place of queueing
	flaky    float64 // the share of calls that get 503 whatever the load
	ceiling  int
	duration time.Duration
	// demand is how many messages there are to send at once. Unless it is set, they are endless.
	demand func(now time.Duration) int

	now    time.Duration
	events []event // latest first
	chance *rand.Rand

	limit     *pace.Limit
	window    *pace.Window
	succeeded bool
	inFlight  int

	busy  int
	queue []*call

	outcome
}

type outcome struct {
	worked                    time.Duration // on calls that did not time out
	calls, timeouts, refusals int
	queued                    int // the sum of the queue's lengths, as each call found it
}

type event struct {
	at     time.Duration
	happen func()
}

type call struct {
	began             time.Duration
	inLimit, inWindow pace.Place
	ended             bool
}

func (s *simulation) run(seed uint64) {
	s.chance, s.limit, s.window = rand.New(rand.NewPCG(seed, 0)), pace.NewLimit(), pace.NewWindow(timeout)
	for s.fill(); len(s.events) > 0 && s.now < s.duration; {
		next := s.events[len(s.events)-1]
		s.events, s.now = s.events[:len(s.events)-1], next.at
		next.happen()
	}
}

// use is the share of the work that the app and the ceiling allow which was done.
func (s *simulation) use() float64 {
	return s.worked.Seconds() / s.duration.Seconds() / float64(min(s.workers, s.ceiling))
}

func (s *simulation) after(d time.Duration, happen func()) {
	i, _ := slices.BinarySearchFunc(s.events, s.now+d, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	s.events = slices.Insert(s.events, i, event{s.now + d, happen})
}

func (s *simulation) fill() {
	allowed := min(s.ceiling, s.limit.Size(), s.window.Size())
	if !s.succeeded {
		allowed = min(allowed, s.window.Probation())
	}
	if s.demand != nil {
		allowed = min(allowed, s.demand(s.now))
	}
	var calls []*call
	for s.inFlight < allowed {
		s.inFlight++
		calls = append(calls, &call{began: s.now, inLimit: s.limit.Begin(s.inFlight), inWindow: s.window.Begin(s.inFlight)})
	}
	// Calls that begin together reach the app in any order.
	s.chance.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	for _, c := range calls {
		s.arrive(c)
	}
}

func (s *simulation) arrive(c *call) {
	s.calls++
	s.queued += len(s.queue)
	switch {
	case s.sheds && s.busy >= s.workers, s.flaky > 0 && s.chance.Float64() < s.flaky:
		s.refusals++
		s.after(shedTime, func() { s.end(c, retry.Result{Outcome: retry.Answered, Status: 503}) })
	case s.busy < s.workers:
		s.work(c)
	default:
		s.queue = append(s.queue, c)
	}
}

func (s *simulation) work(c *call) {
	cost := s.cost(s.now.Seconds()/s.duration.Seconds(), s.chance)
	if left := c.began + timeout - s.now; cost < left {
		s.worked += min(cost, s.duration-s.now)
	} else {
		s.after(max(left, 0), func() { s.timeOut(c) }) // late for one that was queued, which only makes it harder
	}
	s.busy++
	s.after(cost, func() {
		s.busy--
		if len(s.queue) > 0 {
			next := s.queue[0]
			s.queue = s.queue[1:]
			s.work(next)
		}
		s.end(c, retry.Result{Outcome: retry.Answered, Status: 200})
	})
}

func (s *simulation) timeOut(c *call) {
	s.timeouts++
	s.end(c, retry.Result{Outcome: retry.TimedOut})
}

func (s *simulation) end(c *call, result retry.Result) {
	if c.ended {
		return
	}
	c.ended, result.Took = true, s.now-c.began
	s.inFlight--
	s.succeeded = s.succeeded || result.Succeeded()
	s.limit.End(c.inLimit, result.Succeeded(), result.Took, time.Unix(0, 0).Add(s.now))
	s.window.End(c.inWindow, &result, s.limit.Width())
	s.fill()
}
