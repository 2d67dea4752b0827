package e2e_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"doorstep/internal/store"
	"doorstep/internal/testkit"
)

func TestConcurrentDuplicatesAreDeliveredOnce(t *testing.T) {
	t.Parallel()
	slow := make(gate)
	f := newFleet(t, slow.handler(t), testkit.Settings{"DEDUP_BY": "json:id"})
	sidecars := []*testkit.Sidecar{f.start(), f.start()}
	states := make([]string, 5)
	var senders sync.WaitGroup
	for i := range states {
		senders.Go(func() {
			reply, err := sidecars[i%2].Send("POST", "/", `{"id":12345678901234567890}`)
			states[i] = fmt.Sprint(reply.Status, reply.State, err)
		})
	}
	senders.Wait() // while the app has answered nothing
	f.queue(sidecars[0], `{"id":12345678901234567891}`)
	close(slow)

	slices.Sort(states)
	want := append(slices.Repeat([]string{"200duplicate<nil>"}, 4), "200queued<nil>")
	if f.settled(); !slices.Equal(states, want) || f.app.Count() != 2 {
		t.Errorf("answers %q, and %d calls for two ids", states, f.app.Count())
	}
}

func TestAGroupKeepsItsOrderThroughRetriesAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	xArrived := make(gate)
	f := newFleet(t, func(c testkit.Call) testkit.Answer {
		switch body := string(c.Body); {
		case body == "X":
			close(xArrived)
		case body == "P" && c.Attempt() < 3:
			xArrived.handler(t)(c)
			return testkit.Answer{Status: 500}
		case body == "Q":
			return testkit.Answer{Status: 400} // a dead letter lets its group go on
		}
		return testkit.Answer{}
	}, evenPolicy(5, 0.1))
	f.settings["GROUP_BY"] = "header:Group"
	a, b := f.start(), f.start()
	f.queue(a, "P", "Group: 1")
	f.queue(b, "Q", "Group: 1")
	f.queue(a, "R", "Group: 1")
	f.queue(b, "X", "Group: 2")
	dead := f.settled()

	calls := slices.DeleteFunc(f.app.Calls(), func(c testkit.Call) bool { return c.Header.Get("Doorstep-Group") != "1" })
	var order []byte
	for i, call := range calls {
		if order = append(order, call.Body...); i == 0 {
			continue
		}
		before := calls[i-1]
		rise := strings.Compare(call.Header.Get("Doorstep-Sequence"), before.Header.Get("Doorstep-Sequence"))
		if call.Start.Before(before.End) || rise != bytes.Compare(call.Body, before.Body) {
			t.Errorf("%q overlaps %q, or is out of sequence", call.Lines, before.Lines)
		}
	}
	if string(order) != "PPPQR" || len(dead) != 1 || dead[0].Values["group"] != "1" || dead[0].Values["sequence"] != calls[3].Header.Get("Doorstep-Sequence") {
		t.Errorf("order %s; dead letters: %v", order, dead)
	}
}

func TestAThrottledBacklogKeepsItsRateAndLetsNewPushesPast(t *testing.T) {
	t.Parallel()
	const backlog, rate, concurrency, fresh = 20_000, 200, 8, 20
	var mu sync.Mutex
	var running, most int
	f := newFleet(t, func(testkit.Call) testkit.Answer {
		mu.Lock()
		running++
		most = max(most, running)
		mu.Unlock()
		time.Sleep(50 * time.Millisecond) // the app's work
		mu.Lock()
		running--
		mu.Unlock()
		return testkit.Answer{}
	}, testkit.Settings{
		"CONCURRENCY": fmt.Sprint(concurrency),
		"POLICY":      fmt.Sprintf(`{"throttlePolicy":{"maxReceivesPerSecond":%d}}`, rate),
	})
	f.stockAtOnce(backlog, func(i int, e *store.Arrival) { e.Message.Body = fmt.Appendf(nil, "%1024d", i) })

	start := time.Now()
	sidecars := []*testkit.Sidecar{f.start(), f.start()}
	f.app.WaitCalls(rate)
	for i := range fresh {
		f.queue(sidecars[i%2], "new")
	}
	calls := f.app.WaitFor("the new pushes", func(calls []testkit.Call) bool {
		return len(calls) > 3*rate && len(slices.DeleteFunc(calls, func(c testkit.Call) bool { return string(c.Body) != "new" })) == fresh
	})
	allowed := int(rate * (time.Since(start).Seconds() + 0.1))
	mu.Lock()
	defer mu.Unlock()
	if len(calls) > allowed || len(calls) > backlog/4 || most > 2*concurrency {
		t.Errorf("%d calls where the throttle allows %d, and %d at once", len(calls), allowed, most)
	}
	if held := sidecars[0].Metric("doorstep_in_flight_bytes"); held > 4*concurrency*2048 {
		t.Errorf("a sidecar holds %g bytes of the backlog", held)
	}
}

func TestLambdaThrottlesSpendNoRetry(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Status(429), testkit.Settings{"POLICY": "lambda", "MAX_AGE": "4s", "JITTER": "0"})
	f.queue(f.start(), "throttled")
	dead, calls := f.settled(), f.app.Calls()
	if len(dead) != 1 || dead[0].Values["reason"] != "expired" || dead[0].Values["status"] != "429" || len(calls) < 2 || len(calls) > 3 {
		t.Fatalf("%d calls; dead letters: %v", len(calls), dead)
	}
	if last := calls[len(calls)-1]; last.Header.Get("Doorstep-Last-Attempt") != "" {
		t.Errorf("throttles used up the retries: %q", last.Lines)
	}
}

func (f *fleet) count(set string) int64 {
	return f.redis.Client.ZCard(f.t.Context(), f.key(set)).Val()
}

func (f *fleet) pause(s *testkit.Sidecar) {
	f.t.Helper()
	if paused := s.Run("pause"); paused.Code != 0 {
		f.t.Fatalf("pause: %+v", paused)
	}
	s.WaitMetric(1, "doorstep_paused")
}

// startBehindASlowPush starts a sidecar whose only slot is taken until the gate
// opens, and which has stored a second message.
func startBehindASlowPush(t *testing.T, slow gate, settings testkit.Settings) (*fleet, *testkit.Sidecar) {
	t.Helper()
	f := newFleet(t, slow.handler(t), testkit.Settings{"CONCURRENCY": "1", "ACK_DEADLINE": "100ms", "TIMEOUT": "5m"})
	a := f.start(settings)
	f.queue(a, "slow")
	f.queue(a, "waiting")
	return f, a
}

func TestAPauseStopsAMessageThatWaitsForASlot(t *testing.T) {
	t.Parallel()
	slow := make(gate)
	f, a := startBehindASlowPush(t, slow, nil)
	f.pause(a)
	close(slow)
	testkit.Eventually(t, "the leases to end", func() bool { return f.count("leases") == 0 })
	if f.app.Count() != 1 {
		t.Fatalf("%d calls, though the second was due only after the pause", f.app.Count())
	}
	a.Run("resume")
	if second := f.app.WaitCalls(2)[1]; second.Attempt() != 1 {
		t.Errorf("it came as attempt %d", second.Attempt())
	}
}

func TestAMessageExpiresWhileItWaitsForASlot(t *testing.T) {
	t.Parallel()
	slow := make(gate)
	f, a := startBehindASlowPush(t, slow, testkit.Settings{"MAX_AGE": "1s"})
	a.WaitLog("dead-lettered")
	close(slow)
	if dead := f.settled(); len(dead) != 1 || dead[0].Values["reason"] != "expired" || f.app.Count() != 1 {
		t.Errorf("%d calls; dead letters: %v", f.app.Count(), dead)
	}
}

func TestAPauseStopsImmediateRetries(t *testing.T) {
	t.Parallel()
	slow := make(gate)
	f := newFleet(t, func(c testkit.Call) testkit.Answer {
		slow.handler(t)(c)
		return testkit.Answer{Status: 500}
	}, testkit.Settings{"ACK_DEADLINE": "50s", "TIMEOUT": "1m"})
	a := f.start()
	var sender sync.WaitGroup
	sender.Go(func() {
		if reply, err := a.Send("POST", "/", "failing"); err != nil || reply.State != "queued" {
			t.Errorf("%+v, %v", reply, err)
		}
	})
	f.app.WaitCalls(1)
	f.pause(a)
	close(slow)
	if sender.Wait(); f.app.Count() != 1 {
		t.Errorf("%d calls, though only the first began before the pause", f.app.Count())
	}
}

func TestAnAppThatStallsLeavesTheBacklogToOtherSidecars(t *testing.T) {
	t.Parallel()
	const backlog, quick, concurrency = 1000, 500, 8
	var calls atomic.Int64
	f := newFleet(t, func(c testkit.Call) testkit.Answer {
		if calls.Add(1) > quick {
			return make(gate).handler(t)(c)
		}
		return testkit.Answer{}
	}, testkit.Settings{"CONCURRENCY": fmt.Sprint(concurrency), "TIMEOUT": "5m", "SHUTDOWN_TIMEOUT": "100ms"})
	f.stockAtOnce(backlog, untouched)
	f.start()
	f.app.WaitCalls(quick + concurrency)
	f.start(testkit.Settings{"APP_URL": testkit.StartApp(t, nil).URL})
	testkit.Eventually(t, "all but the stalled attempts to be delivered", func() bool { return f.backlog() == concurrency })
}

func TestPushesAndTheBacklogShareABusyApp(t *testing.T) {
	t.Parallel()
	const concurrency, sample = 8, 400
	work := func(testkit.Call) testkit.Answer { return testkit.Answer{Delay: 40 * time.Millisecond} }
	f := newFleet(t, work, testkit.Settings{"CONCURRENCY": fmt.Sprint(concurrency)})
	f.stockAtOnce(2*sample, untouched)
	a := f.start()
	var direct atomic.Int64
	var senders sync.WaitGroup
	for range concurrency + 1 {
		senders.Go(func() {
			for f.app.Count() < sample {
				reply, err := a.Send("POST", "/", "new")
				if err != nil {
					t.Error(err)
					return
				}
				if reply.OK() && reply.State == "" {
					direct.Add(1)
				}
			}
		})
	}
	senders.Wait()
	if n := direct.Load(); n < sample/8 || n > sample-sample/8 {
		t.Errorf("%d of %d calls were for waiting senders", n, sample)
	}
}
