// Package pace decides how fast an app is called. All of it is pure: each controller
// is told how calls have ended, and the time. None is safe for concurrent use.
//
// A [Limit] and a [Window] bound the calls in flight. A [RetryCap] and a [Wave]
// hold stored messages back from an app that is taking none.
package pace

import (
	"math"
	"time"
)

// These were chosen on the simulations in limit_test.go.
const (
	firstLimit = 8
	// headroom is the limit over the app's width. A short queue keeps every worker busy.
	headroom = 1.7
	// otherLoad is the least factor between two loads whose latencies can show a queue.
	otherLoad = 1.25
	// leastGrowth is such a factor at which a few latencies can.
	leastGrowth = 1.5
	// otherApp is the change of latency, under one load, that calls the width into doubt.
	otherApp = 1.8
	// mixedCosts is the factor between two calls that is more than a queue explains.
	mixedCosts = 20

	// shortestRound keeps a quick app's rounds from costing more than its calls.
	shortestRound = 10 * time.Millisecond
	// The width is checked again after a rest of so many rounds.
	shortestRest, longestRest = 8, 64
)

// A Limit finds an app's width: how many calls it can work on at once.
//
// Up to its width, an app's latency does not depend on the load. Beyond it, calls
// queue, and twice as many take twice as long. So the limit compares the latencies
// of rounds under different loads. It keeps no idea of a normal latency, which
// would be wrong as soon as the app became slower or faster.
type Limit struct {
	size    int
	width   float64 // unless crowded, only the most that has been tried
	crowded bool

	round     round
	reference round // to compare it with; it has no witness just after the width was found
	rest      int   // in rounds
	rested    int
	stage     stage

	recent, current spread // of late; and since the last ripe round
}

// A stage says what has become of the last experiment.
type stage uint8

const (
	concluded stage = iota
	halved          // it is under way
	floored         // it could not lower the load, so the next one raises that
)

// A Place is where a call stood when it began.
type Place struct {
	number   int // of its round in a [Limit], or its own in a [Window]
	inFlight int
}

// NewLimit returns the limit for an app of which nothing is known.
func NewLimit() *Limit { return &Limit{size: firstLimit, rest: shortestRest} }

// Size is how many calls may be in flight.
func (l *Limit) Size() int { return l.size }

// Width is how many calls the app has been seen to work on at once.
func (l *Limit) Width() float64 { return l.width }

// Crowded reports whether more calls would only wait in the app's queue.
func (l *Limit) Crowded() bool { return l.crowded }

// Begin notes a call that makes so many in flight.
func (l *Limit) Begin(inFlight int) Place {
	l.round.peak = max(l.round.peak, inFlight)
	return Place{l.round.number, inFlight}
}

// End notes the end of a call. Only a success tells how long the app's work takes.
func (l *Limit) End(place Place, succeeded bool, took time.Duration, now time.Time) {
	if succeeded {
		l.recent.add(took)
		l.current.add(took)
	}
	if succeeded && l.width == 0 { // the first answer has waited for no other
		l.width = 1
		l.reference.end(1, true, took)
		return
	}
	r := &l.round
	if place.number != r.number {
		return
	}
	isWitness, age := r.end(place.inFlight, succeeded, took), now.Sub(r.began)
	if age < shortestRound {
		return
	}
	// Cheap calls end first, so a round must outlast the costly ones.
	r.ripe = isWitness && age >= l.recent.slowest*3/2 && r.hasSample(l.recent.exceeds(mixedCosts))
	isStale := r.isStale()
	if (isWitness || isStale) && r.hasQuorum() && l.adjust() || isStale {
		l.nextRound(now)
	}
}

func (l *Limit) nextRound(now time.Time) {
	if l.round.ripe {
		l.recent.fade(0.5)
		l.recent.add(l.current.fastest)
		l.recent.add(l.current.slowest)
		l.current = spread{}
	}
	l.round = round{number: l.round.number + 1, began: now}
}

// adjust acts on the round, and reports false if that has yet to show enough.
func (l *Limit) adjust() bool {
	r := &l.round
	if l.reference.witnesses == 0 {
		if r.ripe {
			l.reference = *r
		}
		return r.ripe
	}
	c := compare(r, &l.reference)
	someQueue, allQueue := math.Pow(c.moreLoad, 0.3), 0.87*c.moreLoad // as slowdowns
	switch {
	case c.moreLoad >= leastGrowth && c.asQuick && !l.crowded: // so a wide app is found in a few calls' time
		l.grow(c.load)
	case !r.ripe:
		return false
	case c.moreLoad < otherLoad:
		l.watch(c)
	case c.slowdown < someQueue, !c.exceeds(someQueue) && !l.crowded:
		l.grow(c.load)
	case c.exceeds(allQueue) && r.peak > 1: // even the lighter load met a queue
		l.crowded, l.rest = true, shortestRest/4 // the width that this leads to is a new one
		l.halve()
	default:
		l.settle(c)
	}
	return true
}

// watch follows a round whose load was much like the reference's.
func (l *Limit) watch(c comparison) {
	l.rested++
	switch {
	case l.stage == halved: // the load has not followed the size, as when it is all subscriptions' floors
		l.size, l.rest, l.stage = max(l.round.peak, 2), longestRest, floored
	case l.round.mean() <= slack && l.round.peak >= l.size:
		l.grow(l.round.load())
	case !l.reference.ripe && c.asQuick && !l.crowded:
		l.reference, l.width = l.round, max(l.width, c.load)
	case !l.reference.ripe:
		l.reference = l.round
	case !c.differsBy(otherApp) && (l.rested < l.rest || l.round.mean() <= slack): // it rests
	case l.round.isLight(): // an experiment would hold up pushes, and show little
		l.reference = l.round
	case l.stage == floored:
		l.size, l.stage = 2*l.round.peak, concluded
		l.reference, l.rested = l.round, 0
	default:
		l.halve()
	}
}

// halve starts an experiment: the next round has half the load, and is then compared
// with this one. That costs nothing if the app's queue is long.
func (l *Limit) halve() {
	l.size, l.stage = l.round.peak/2, halved
	l.reference, l.rested = l.round, 0
}

// grow follows a load that has met no queue.
func (l *Limit) grow(load float64) {
	growth := 4.0
	if l.crowded {
		growth = 2
	}
	l.size, l.width, l.crowded = max(l.size, int(growth*load)), load, false
	l.reference, l.stage = l.round, concluded
	l.rest, l.rested = longestRest, 0
}

// settle rests at the width between two loads. If chance may have had a hand in that,
// it is checked again soon, and then ever more seldom while it stays the same.
func (l *Limit) settle(c comparison) {
	width := max(c.load/min(c.slowdown, c.moreLoad), 1)
	switch {
	case c.margin < 1.03 && l.reference.ripe:
		l.rest = longestRest
	case l.crowded && max(width/l.width, l.width/width) < leastGrowth:
		l.rest = min(4*l.rest, longestRest)
	default:
		l.rest = shortestRest
	}
	l.width, l.crowded, l.rested = width, true, 0
	l.size, l.reference, l.stage = int(math.Ceil(headroom*width)), round{}, concluded
}
