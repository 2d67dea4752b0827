package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"doorstep/internal/logs"
	"doorstep/internal/message"
	"doorstep/internal/metrics"
	"doorstep/internal/store"
	"doorstep/internal/testkit/bubble"
	"doorstep/proxy/verify"
	"doorstep/retry"
)

func TestMain(m *testing.M) { bubble.Main(m) }

const timeout = 15 * time.Second

// A rig is a dispatcher between a queue and an app, all on controlled time.
type rig struct {
	*Dispatcher
	queue *bubble.Queue
	app   *bubble.App
}

func optionsFor(t *testing.T, policy string, queue *bubble.Queue) Options {
	p, err := retry.ParsePolicy(policy, true)
	if err != nil {
		t.Fatal(err)
	}
	statuses, _ := retry.ParseFailures("429,5xx")
	return Options{
		Takings: &Takings{},
		Rules:   retry.Rules{Policy: p, RetryStatuses: statuses, MaxRetryAfter: time.Hour, HoldWhenDown: true}, Queue: queue,
		Panics: logs.NewPanics(new(metrics.Counter), zerolog.Nop()), Log: zerolog.Nop(), MessageLog: zerolog.Nop(), Metrics: metrics.New("").Subscription("s"),
	}
}

func startRig(t *testing.T, policy string, concurrency int, handler func(bubble.Call) bubble.Answer, adjust ...func(*Options, *bubble.Queue)) *rig {
	return startRigs(t, 1, policy, concurrency, handler, adjust...)[0]
}

// startRigs starts so many subscriptions that call one app.
func startRigs(t *testing.T, count int, policy string, concurrency int, handler func(bubble.Call) bubble.Answer, adjust ...func(*Options, *bubble.Queue)) (rigs []*rig) {
	app, capacity := bubble.NewApp(t, handler), NewCapacity()
	for range count {
		r := &rig{queue: bubble.NewQueue(), app: app}
		options := optionsFor(t, policy, r.queue)
		for _, f := range adjust {
			f(&options, r.queue)
		}
		r.Dispatcher = Start(options, Destination{Client: app.ClientWith(timeout), Capacity: capacity, Concurrency: concurrency})
		t.Cleanup(func() { <-r.Drain() })
		rigs = append(rigs, r)
	}
	go app.Run(t.Context())
	return rigs
}

func always(answer bubble.Answer) func(bubble.Call) bubble.Answer {
	return func(bubble.Call) bubble.Answer { return answer }
}

func numbered(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint(i))
	}
	return bodies
}

// pass lets time pass, and then everything come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) fates() map[message.Fate]int {
	fates := map[message.Fate]int{}
	for _, s := range r.queue.State().Settled {
		fates[s.Fate]++
	}
	return fates
}

func TestRetriesKeepThePolicysTimetable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 8, always(bubble.Answer{Status: 500}))
		r.queue.Add(message.Progress{}, "m")
		pass(time.Hour)
		calls, policy := r.app.Calls(), r.Rules.Policy
		if len(calls) != policy.Retries()+1 {
			t.Fatalf("%d calls", len(calls))
		}
		for i, call := range calls[1:] {
			last := call.Header.Get("Doorstep-Last-Attempt") == "true"
			if gap := call.At - calls[i].At; gap != policy.Delay(i+1) || call.Header.Get("Doorstep-Attempt") != fmt.Sprint(i+2) || last != (i+1 == policy.Retries()) {
				t.Errorf("retry %d came after %s, with %v", i+1, gap, call.Header)
			}
		}
		if f := r.queue.State().Settled[0].Failure; f.Reason != message.Exhausted || f.Attempts != len(calls) || f.Status != 500 {
			t.Errorf("it died of %+v", f)
		}
	})
}

func TestRetryAfterPutsARetryOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 8, always(bubble.Answer{Status: 429, Lines: "Retry-After: 90\r\n"}))
		r.queue.Add(message.Progress{}, "m")
		pass(100 * time.Second)
		if calls := r.app.Calls(); len(calls) != 2 || calls[1].At != 90*time.Second {
			t.Errorf("calls: %+v", calls)
		}
	})
}

func TestNoMessageIsLeasedBeforeItHasASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "none", 2, always(bubble.Answer{Delay: time.Second}))
		r.queue.Add(message.Progress{}, numbered(6)...)
		pass(time.Second / 2)
		if s := r.queue.State(); s.Held != 2 || len(s.Waiting) != 4 || len(r.app.Calls()) != 2 {
			t.Errorf("with 2 calls under way: %+v", s)
		}
		pass(3 * time.Second)
		if fates := r.fates(); fates[message.Delivered] != 6 {
			t.Errorf("fates: %v", fates)
		}
	})
}

func TestAMessageWhoseLeaseMayBeLostIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 8, always(bubble.Answer{}), func(_ *Options, q *bubble.Queue) { q.ClaimTime = time.Minute })
		r.queue.Add(message.Progress{}, "head")
		pass(time.Second)
		r.queue.LoseLeases()
		pass(time.Hour)
		if calls := r.app.Calls(); len(calls) > 0 {
			t.Errorf("calls: %+v", calls)
		}
	})
}

func TestAnOutageSpendsNoAttemptAndIsFollowedByAGentleStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "none", 128, always(bubble.Answer{Delay: time.Second}))
		r.queue.Add(message.Progress{}, numbered(500)...)
		pass(time.Minute)
		r.app.Crash()
		r.queue.Add(message.Progress{}, numbered(500)...)
		pass(time.Minute)
		r.app.Restart()
		pass(time.Second / 2)
		first := len(r.app.Calls()) - 500
		pass(10 * time.Second)
		if fates := r.fates(); first != 2 || fates[message.Delivered] != 1000 {
			t.Errorf("it began with %d calls; fates: %v", first, fates)
		}
	})
}

func TestARestartUnderLoadMakesNoSuspects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 128, always(bubble.Answer{Delay: 500 * time.Millisecond}))
		r.queue.Add(message.Progress{}, numbered(300)...)
		pass(2250 * time.Millisecond)
		r.app.Crash()
		pass(time.Second)
		r.app.Restart()
		pass(5 * time.Second)
		if fates := r.fates(); fates[message.Delivered] != 300 {
			t.Errorf("5 s after the restart: %v", fates)
		}
	})
}

func TestOnlyTheMessageThatCrashesTheAppDiesAsPoison(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		r = startRig(t, "none", 16, func(call bubble.Call) bubble.Answer {
			if call.Body == "poison" {
				time.Sleep(time.Millisecond)
				r.app.Crash()
				time.AfterFunc(time.Second, r.app.Restart)
			}
			return bubble.Answer{Delay: 3 * time.Second}
		})
		r.queue.Add(message.Progress{}, append(numbered(10), "poison")...)
		pass(10 * time.Minute)
		settled := r.queue.State().Settled
		for _, s := range settled {
			if (s.Body == "poison") != (s.Fate == message.Dead && s.Failure.Reason == message.Poison) || s.Body != "poison" && s.Fate != message.Delivered {
				t.Errorf("%s: %+v", s.Body, s.Verdict)
			}
		}
		alone := slices.DeleteFunc(r.app.Calls(), func(c bubble.Call) bool { return c.Body != "poison" || c.Overlaps > 0 })
		if len(settled) != 11 || len(alone) < 3 {
			t.Errorf("%d settled; the poison was tried alone %d times", len(settled), len(alone))
		}
	})
}

func TestMessagesOutOfBoundsDieUntried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 8, always(bubble.Answer{}), func(o *Options, _ *bubble.Queue) { o.Rules.MaxAge = time.Minute })
		r.queue.SetPaused(true)
		r.queue.Add(message.Progress{}, "expired")
		pass(time.Minute)
		r.queue.Add(message.Progress{Strikes: retry.PoisonStrikes}, "poison")
		r.queue.SetPaused(false)
		pass(time.Second)
		settled := r.queue.State().Settled
		if len(settled) != 2 || len(r.app.Calls()) > 0 || slices.ContainsFunc(settled, func(s bubble.Settled) bool { return string(s.Failure.Reason) != s.Body }) {
			t.Errorf("%+v, after %d calls", settled, len(r.app.Calls()))
		}
	})
}

func TestDrainLetsAttemptsEndAndAbortGivesThemBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "none", 2, func(call bubble.Call) bubble.Answer {
			return bubble.Answer{Delay: time.Duration(len(call.Body)) * time.Second}
		})
		r.queue.Add(message.Progress{}, "xx", strings.Repeat("x", 10), "never sent")
		pass(time.Second)
		drained := r.Drain()
		pass(4 * time.Second)
		select {
		case <-drained:
			t.Fatal("drained with an attempt under way")
		default:
		}
		r.Abort()
		<-drained
		if s := r.queue.State(); len(s.Settled) != 1 || !slices.Equal(s.Waiting, make([]message.Progress, 2)) || len(r.app.Calls()) != 2 {
			t.Errorf("%+v, after %d calls", s, len(r.app.Calls()))
		}
	})
}

func TestAPanicCostsOneAttemptAndNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		panics, faulty := new(metrics.Counter), false
		verifier, _ := verify.New(verify.Options{Scheme: verify.Bearer, Secret: func() string {
			if faulty {
				panic("fault")
			}
			return "token"
		}})
		faulty = true
		r := startRig(t, "http", 1, always(bubble.Answer{}), func(o *Options, _ *bubble.Queue) {
			o.Verifier, o.Panics = verifier, logs.NewPanics(panics, zerolog.Nop())
		})
		m := message.Message{Verified: verify.Bearer}
		r.queue.Enqueue(&store.Arrival{Message: m, Verdict: message.Verdict{Fate: message.Queued}}, &store.Arrival{Message: m, Verdict: message.Verdict{Fate: message.Queued}})
		pass(time.Second)
		if s := r.queue.State(); panics.Get() != 2 || s.Held != 2 || len(s.Settled) > 0 {
			t.Errorf("after %d panics: %+v", panics.Get(), s)
		}
	})
}
