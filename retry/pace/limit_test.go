package pace_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func scaled(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// mixed has a share of its calls take the longest time, and the others a hundredth of it.
func mixed(share float64) func(time.Duration) cost {
	return func(longest time.Duration) cost {
		return func(_ float64, chance *rand.Rand) time.Duration {
			if chance.Float64() < share {
				return longest
			}
			return longest / 100
		}
	}
}

func changing(factor func(progress float64) float64) func(time.Duration) cost {
	return func(longest time.Duration) cost {
		return func(progress float64, chance *rand.Rand) time.Duration {
			return scaled(longest, factor(progress)*(1-chance.Float64()/20))
		}
	}
}

// stepping has each factor last for an equal part of the simulation.
func stepping(factors ...float64) func(time.Duration) cost {
	return changing(func(progress float64) float64 {
		return factors[min(int(progress*float64(len(factors))), len(factors)-1)]
	})
}

// shapes give an app's costs, from the longest.
var shapes = map[string]func(longest time.Duration) cost{
	"exact":  func(longest time.Duration) cost { return func(float64, *rand.Rand) time.Duration { return longest } },
	"steady": stepping(1),
	"scattered": func(longest time.Duration) cost {
		return func(_ float64, chance *rand.Rand) time.Duration {
			return scaled(longest, math.Pow(20, -chance.Float64()))
		}
	},
	"seldom costly":         mixed(0.05),
	"half costly":           mixed(0.5),
	"seldom cheap":          mixed(0.95),
	"slowing at once":       stepping(0.1, 1),
	"slowing by degrees":    changing(func(progress float64) float64 { return math.Pow(10, progress-1) }),
	"recovering at once":    stepping(1, 0.1),
	"recovering by degrees": changing(func(progress float64) float64 { return math.Pow(10, -progress) }),
	"slowing a second time": stepping(1, 0.1, 1),
}

var (
	uneven = []string{"scattered", "seldom costly", "half costly", "seldom cheap"}
	widths = []int{1, 2, 4, 16, 100, 500}
)

// drain simulates the time of 200 of an app's longest calls, from a cold start.
func drain(shape string, workers int, longest time.Duration, seed uint64) *simulation {
	s := &simulation{workers: workers, cost: shapes[shape](longest), ceiling: 128, duration: 200 * longest}
	s.run(seed)
	return s
}

// drainThrice returns the mean use of three runs, and the share of their calls that timed out.
func drainThrice(shape string, workers int, longest time.Duration) (use, timeouts float64) {
	for seed := range uint64(3) {
		s := drain(shape, workers, longest, seed)
		use += s.use() / 3
		timeouts += float64(s.timeouts) / float64(s.calls) / 3
	}
	return use, timeouts
}

func TestABacklogDrainsAtTheAppsPaceWithoutTimeouts(t *testing.T) {
	for shape := range shapes {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			for _, longest := range []time.Duration{time.Millisecond, time.Second, 5 * time.Second} {
				leastUse, mostTimeouts := 0.9, 0.0
				// Three calls of 5 s in a row are a timeout, and cheap ones can hide that they will come.
				if longest == 5*time.Second && slices.Contains(uneven, shape) {
					leastUse, mostTimeouts = 0.8, 0.03
				}
				for _, workers := range widths {
					if use, timeouts := drainThrice(shape, workers, longest); use < leastUse || timeouts > mostTimeouts {
						t.Errorf("%d workers, up to %s: used %.2f, and %.3f timed out", workers, longest, use, timeouts)
					}
				}
			}
		})
	}
}

func TestTheAppsQueueStaysShort(t *testing.T) {
	for _, shape := range []string{"steady", "slowing at once", "recovering at once", "recovering by degrees"} {
		for _, workers := range widths {
			s := drain(shape, workers, time.Second, 1)
			if queue := float64(s.queued) / float64(s.calls); queue > 2*float64(workers) {
				t.Errorf("%s, %d workers: a call found %.1f in the queue", shape, workers, queue)
			}
		}
	}
}

func TestASlowWideAppGetsItsWidthWithinSeconds(t *testing.T) {
	s := &simulation{workers: 500, cost: shapes["steady"](time.Second / 2), ceiling: 500, duration: 3 * time.Second}
	if s.run(1); s.inFlight < 499 {
		t.Errorf("%d calls are in flight", s.inFlight)
	}
}

func TestLightTrafficLeavesTheLimitReadyForABurst(t *testing.T) {
	const burstAt = 10 * time.Minute
	for shape := range shapes {
		for _, light := range []int{1, 2, 3, 6} {
			s := &simulation{workers: 500, cost: shapes[shape](time.Second / 5), ceiling: 128, duration: burstAt + 10*time.Second}
			most := 0
			s.demand = func(now time.Duration) int {
				most = max(most, s.inFlight)
				if now < burstAt {
					return 1 + s.chance.IntN(light)
				}
				return s.ceiling
			}
			if s.run(1); most < s.ceiling-1 {
				t.Errorf("%s, after up to %d at once: at most %d were in flight", shape, light, most)
			}
		}
	}
}

func TestAnAppThatGainsWorkersGetsMoreCalls(t *testing.T) {
	for _, cost := range []time.Duration{2 * time.Millisecond, 8 * time.Millisecond, time.Second} {
		for gainAt := 10 * cost; gainAt < 100*cost; gainAt += 7 * cost {
			s := &simulation{workers: 2, cost: shapes["steady"](cost), ceiling: 128, duration: gainAt + 300*cost}
			s.after(gainAt, func() { s.workers = 500 })
			if s.run(1); s.limit.Size() < 128 {
				t.Errorf("at %s a call, with more workers from %s: the limit is %d", cost, gainAt, s.limit.Size())
			}
		}
	}
}

func TestAHandlerThatTakesMostOfItsTimeoutGetsItsWidth(t *testing.T) {
	if s := drain("steady", 128, timeout*9/10, 1); s.use() < 0.85 || s.timeouts > 0 {
		t.Errorf("used %.2f, with %d timeouts", s.use(), s.timeouts)
	}
}

func TestAnAppThatShedsLoadGetsLittleMoreThanItTakes(t *testing.T) {
	for _, workers := range widths {
		s := &simulation{workers: workers, cost: shapes["steady"](time.Second), sheds: true, ceiling: 512, duration: 200 * time.Second}
		s.run(1)
		if refused := float64(s.refusals) / float64(s.calls); s.use() < 0.9 || refused > 0.25 {
			t.Errorf("%d workers: used %.2f, and %.2f of the calls were refused", workers, s.use(), refused)
		}
	}
}

func TestRefusalsAtRandomDoNotSlowAWideApp(t *testing.T) {
	for _, flaky := range []float64{0.01, 0.1} {
		s := &simulation{workers: 500, cost: shapes["steady"](time.Second / 10), flaky: flaky, ceiling: 128, duration: 20 * time.Second}
		if s.run(1); s.use() < 0.9 {
			t.Errorf("with %.2f refused: used %.2f", flaky, s.use())
		}
	}
}
