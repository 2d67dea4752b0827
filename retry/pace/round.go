package pace

import (
	"math"
	"time"
)

// slack is the latency, in seconds, below which no queue is worth shortening.
const slack = 0.01

// A round is the calls that began under one limit. Its witnesses are the successes that
// began with the most calls in flight, since those have met the longest queue.
type round struct {
	number int
	began  time.Time
	peak   int  // of the calls in flight
	others int  // calls that have ended, and are no witnesses
	ripe   bool // its mean can be trusted

	witnesses         int
	loads             int     // the sum of the calls in flight as each witness began
	sum, squares      float64 // of their latencies, in seconds
	fastest, runnerUp float64 // among those; with one witness, both are its own
}

// end notes the end of a call, and reports whether that is a witness.
func (r *round) end(inFlight int, succeeded bool, took time.Duration) bool {
	if !succeeded || inFlight <= r.peak*3/4 {
		r.others++
		return false
	}
	seconds := took.Seconds()
	switch r.witnesses {
	case 0:
		r.fastest, r.runnerUp = seconds, seconds
	case 1:
		r.fastest, r.runnerUp = min(r.fastest, seconds), max(r.fastest, seconds)
	default:
		r.fastest, r.runnerUp = min(r.fastest, seconds), min(r.runnerUp, max(r.fastest, seconds))
	}
	r.witnesses++
	r.loads += inFlight
	r.sum += seconds
	r.squares += seconds * seconds
	return true
}

func (r *round) load() float64 { return float64(r.loads) / float64(r.witnesses) }

func (r *round) mean() float64 { return max(r.sum/float64(r.witnesses), slack) }

// doubt is the standard error of the mean, as a share of it.
func (r *round) doubt() float64 {
	return math.Sqrt(max(r.squares/(r.sum*r.sum)-1/float64(r.witnesses), 0))
}

// hasQuorum reports whether there are witnesses enough to show that they met no queue.
func (r *round) hasQuorum() bool {
	return r.witnesses >= max(r.peak/4, 1) && (r.witnesses > 1 || r.peak < 4)
}

// hasSample reports whether there are witnesses enough for a mean. Calls that all cost
// the same need few, but in a mix a few can be alike by chance.
func (r *round) hasSample(mixed bool) bool {
	const few, some, plenty, smallDoubt = 4, 12, 48, 0.12
	isClear := r.doubt() < smallDoubt
	return r.witnesses >= plenty || r.witnesses >= some && isClear || r.witnesses >= few && isClear && !mixed
}

// isLight reports whether calls came singly, or only now and then a few together.
func (r *round) isLight() bool { return r.peak == 1 || r.peak < 4 && r.others > 2*r.witnesses }

// isStale reports whether the round lacks witnesses because the load has fallen, or
// the calls fail.
func (r *round) isStale() bool { return r.others > 2*r.peak+8*r.witnesses }

// A comparison says how latency has followed the load from one round to another.
type comparison struct {
	load     float64 // of the heavier round
	moreLoad float64 // than the lighter one had, as a factor
	slowdown float64 // of its mean, likewise
	margin   float64 // the factor by which chance may have moved the slowdown

	// A queue delays every call. So there was none if the quickest were as quick under the
	// heavier load, whatever the costly ones did to the mean. It takes two, since calls
	// that begin together reach the app in any order.
	asQuick bool
}

func compare(heavy, light *round) comparison {
	if heavy.load() < light.load() {
		heavy, light = light, heavy
	}
	return comparison{
		load:     heavy.load(),
		moreLoad: heavy.load() / light.load(),
		slowdown: heavy.mean() / light.mean(),
		margin:   math.Exp(math.Hypot(heavy.doubt(), light.doubt())),
		asQuick:  heavy.runnerUp <= max(1.1*light.runnerUp, slack),
	}
}

// exceeds reports whether the slowdown is above a factor by more than chance.
func (c comparison) exceeds(factor float64) bool { return c.slowdown/c.margin > factor }

// differsBy reports whether either round was slower than the other by such a factor.
func (c comparison) differsBy(factor float64) bool {
	return c.exceeds(factor) || c.slowdown*c.margin < 1/factor
}
