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

var widths = []int{1, 2, 4, 16, 100, 500}

// drain simulates the time of 200 of an app's longest calls, from a cold start.
func drain(shape string, workers int, longest time.Duration, seed uint64) *simulation {
	s := &simulation{workers: workers, cost: shapes[shape](longest), ceiling: 128, duration: 200 * longest}
	s.run(seed)
	return s
}

func TestABacklogDrainsAtTheAppsPaceWithoutTimeouts(t *testing.T) {
	for shape := range shapes {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			for _, longest := range []time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second, 5 * time.Second} {
				// Three calls of 5 s in a row are a timeout, and a few cheap ones can hide that they will come.
				mayTimeOut := longest == 5*time.Second && slices.Contains([]string{"seldom costly", "half costly", "seldom cheap"}, shape)
				for _, workers := range widths {
					s := drain(shape, workers, longest, 1)
					if mayTimeOut && workers <= 16 && s.timeouts < s.calls/20 {
						continue
					}
					if s.use() < 0.9 || s.timeouts > 0 {
						t.Errorf("%d workers, up to %s: used %.2f, with %d timeouts", workers, longest, s.use(), s.timeouts)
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

func TestAHandlerThatTakesMostOfItsTimeoutGetsItsWidth(t *testing.T) {
	if s := drain("steady", 128, timeout*9/10, 1); s.use() < 0.85 || s.timeouts > 0 {
		t.Errorf("used %.2f, with %d timeouts", s.use(), s.timeouts)
	}
}

func TestAnAppThatShedsLoadGetsLittleMoreThanItTakes(t *testing.T) {
	for _, workers := range widths {
		s := &simulation{workers: workers, cost: shapes["steady"](time.Second), sheds: true, ceiling: 512, duration: 200 * time.Second}
		s.run(1)
		if refused := float64(s.refusals) / float64(s.calls); s.use() < 0.9 || refused > 0.2 {
			t.Errorf("%d workers: used %.2f, and %.2f of the calls were refused", workers, s.use(), refused)
		}
	}
}
