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

	witnesses             int
	loads                 int     // the sum of the calls in flight as each witness began
	fastest, sum, squares float64 // of their latencies, in seconds
}

// end notes the end of a call, and reports whether that is a witness.
func (r *round) end(inFlight int, succeeded bool, took time.Duration) bool {
	if !succeeded || inFlight <= r.peak*3/4 {
		r.others++
		return false
	}
	seconds := took.Seconds()
	if r.witnesses == 0 || seconds < r.fastest {
		r.fastest = seconds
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

// hasSample reports whether there are witnesses enough for a mean. Calls that all cost
// the same need few.
func (r *round) hasSample() bool {
	const few, plenty, smallDoubt = 4, 64, 0.12
	return r.witnesses >= plenty || r.witnesses >= few && r.doubt() < smallDoubt
}

// isStale reports whether the round lacks witnesses because the load has fallen, or
// the calls fail.
func (r *round) isStale() bool { return r.others > 2*r.peak+8*r.witnesses }

// A comparison says how latency has followed the load from one round to another.
type comparison struct {
	load     float64 // of the heavier round
	moreLoad float64 // than the lighter one had, as a factor
	slowdown float64 // of its mean, likewise
	margin   float64 // the factor by which chance may have moved the slowdown

	// A queue delays every call. So there was none if some call was as quick under the
	// heavier load as any under the lighter, whatever the costly ones did to the mean.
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
		asQuick:  heavy.fastest <= max(1.1*light.fastest, slack),
	}
}

// exceeds reports whether the slowdown is above a factor by more than chance.
func (c comparison) exceeds(factor float64) bool { return c.slowdown/c.margin > factor }

// differsBy reports whether either round was slower than the other by such a factor.
func (c comparison) differsBy(factor float64) bool {
	return c.exceeds(factor) || c.slowdown*c.margin < 1/factor
}
