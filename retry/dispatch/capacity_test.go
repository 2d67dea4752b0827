package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/testkit"
	"doorstep/internal/testkit/bubble"
	"doorstep/proxy/app"
	"doorstep/retry/pace"
)

// smallApp takes for each call as long as its body says.
func smallApp(count int) func(bubble.Call) bubble.Answer {
	workers := testkit.NewWorkers(count)
	return func(call bubble.Call) bubble.Answer {
		cost, _ := time.ParseDuration(call.Body)
		workers.Work(cost)
		return bubble.Answer{}
	}
}

func (r *rig) stock(count int, body string) {
	r.queue.Add(message.Progress{}, slices.Repeat([]string{body}, count)...)
}

func (r *rig) delivered() int { return r.fates()[message.Delivered] }

// push offers a message as a direct push does, and reports whether the app took it.
func (r *rig) push(body string) bool {
	m := &message.Message{Method: "POST", Target: []byte("/"), Body: []byte(body), ReceivedAt: time.Now()}
	delivery, hasSlot := r.Begin(m)
	if !hasSlot && r.IsWorthWaiting() {
		delivery, hasSlot = r.BeginWithin(m, time.Second)
	}
	defer delivery.Close()
	return hasSlot && delivery.Try(time.Now().Add(time.Minute), new(app.Answer)) && delivery.Verdict.Fate == message.Delivered
}

// burst makes so many pushes at once, and returns how many the app took.
func (r *rig) burst(count int, body string) int {
	var taken atomic.Int64
	var senders sync.WaitGroup
	for range count {
		senders.Go(func() {
			if r.push(body) {
				taken.Add(1)
			}
		})
	}
	senders.Wait()
	return int(taken.Load())
}

func TestSubscriptionsShareOneWorker(t *testing.T) {
	for _, subscriptions := range []int{1, 3, 50} {
		synctest.Test(t, func(t *testing.T) {
			const messages, cost = 300, 500 * time.Millisecond
			rigs := startRigs(t, subscriptions, "http", 128, smallApp(1))
			for _, r := range rigs {
				r.stock(messages/subscriptions, cost.String())
			}
			pass(messages * cost / 3)
			if report := rigs[0].queue.State().Report; report.Cause != pace.AppBusy && subscriptions < 50 || report.Limit > 8 {
				t.Errorf("%d subscriptions: %+v", subscriptions, report)
			}
			pass(messages * cost * 7 / 10)
			delivered := 0
			for _, r := range rigs {
				delivered += r.delivered()
			}
			if calls := len(rigs[0].app.Calls()); delivered != messages || calls != messages {
				t.Errorf("%d subscriptions: %d delivered in %d calls", subscriptions, delivered, calls)
			}
		})
	}
}

func TestAnAppThatWidensIsNoticedBehindTheFloors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var widened atomic.Bool
		narrow, wide := smallApp(1), smallApp(1000)
		rigs := startRigs(t, 3, "http", 128, func(call bubble.Call) bubble.Answer {
			if widened.Load() {
				return wide(call)
			}
			return narrow(call)
		})
		for _, r := range rigs {
			r.stock(1000, "100ms")
		}
		pass(30 * time.Second)
		widened.Store(true)
		pass(time.Minute) // the longest rest; at their floors they would need 90 s
		if rigs[0].delivered() != 1000 {
			t.Errorf("%d delivered, at %+v", rigs[0].delivered(), rigs[0].queue.State().Report)
		}
	})
}

func TestACheapHandlerVouchesForNoCostlyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rigs := startRigs(t, 2, "http", 128, smallApp(4))
		cheap, costly := rigs[0], rigs[1]
		cheap.stock(3000, "1ms")
		pass(time.Second / 2)
		costly.stock(100, "2s")
		pass(55 * time.Second)
		if calls := len(cheap.app.Calls()); cheap.delivered() != 3000 || costly.delivered() != 100 || calls != 3100 {
			t.Errorf("%d and %d delivered in %d calls", cheap.delivered(), costly.delivered(), calls)
		}
	})
}

func TestAHungHandlerLeavesTheOthersTheirPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rigs := startRigs(t, 2, "http", 128, smallApp(1000))
		hung, healthy := rigs[0], rigs[1]
		hung.stock(200, "100ms")
		hung.stock(500, "5m")
		pass(5 * time.Second)
		healthy.stock(2000, "100ms")
		pass(3 * time.Second)
		if healthy.delivered() != 2000 || !healthy.push("100ms") {
			t.Errorf("%d delivered", healthy.delivered())
		}
	})
}

func TestABurstAtAColdStartGetsTheAppsOwnAnswers(t *testing.T) {
	for _, cost := range []string{"1ms", "200ms"} {
		synctest.Test(t, func(t *testing.T) {
			if taken := startRig(t, "http", 128, smallApp(1000)).burst(128, cost); taken != 128 {
				t.Errorf("at %s, the app took %d", cost, taken)
			}
		})
	}
}

func TestPushesStopWaitingForAnOverloadedApp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 128, smallApp(1))
		go r.burst(100, "1500ms")
		pass(1100 * time.Millisecond)
		start := time.Now()
		if r.push("1500ms") || time.Since(start) > 0 {
			t.Errorf("a push waited %s", time.Since(start))
		}
		pass(time.Minute)
	})
}

func TestNewPushesGetPastABacklogAtASmallApp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 128, smallApp(1))
		r.stock(1000, "100ms")
		pass(10 * time.Second)
		for i := range 50 {
			if !r.push("100ms") {
				t.Fatalf("push %d was turned away", i)
			}
		}
		if r.delivered() < 110 {
			t.Errorf("meanwhile the backlog got to %d", r.delivered())
		}
	})
}

func TestAPauseStopsAPushThatWaitsForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 128, smallApp(1000))
		time.AfterFunc(100*time.Millisecond, func() { r.queue.SetPaused(true) })
		if taken := r.burst(20, "900ms"); taken != 8 || len(r.app.Calls()) != 8 {
			t.Errorf("the app took %d in %d calls, though only 8 began before the pause", taken, len(r.app.Calls()))
		}
	})
}
