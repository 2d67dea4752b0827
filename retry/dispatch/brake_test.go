package dispatch

import (
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/testkit/bubble"
	"doorstep/retry/pace"
)

// A moodyApp gives every call the answer that it was last told to.
type moodyApp struct{ answer atomic.Pointer[bubble.Answer] }

func answering(answer bubble.Answer) *moodyApp {
	a := new(moodyApp)
	a.answer.Store(&answer)
	return a
}

func (a *moodyApp) handle(bubble.Call) bubble.Answer { return *a.answer.Load() }

func (a *moodyApp) heal() { a.answer.Store(&bubble.Answer{Delay: 10 * time.Millisecond}) }

func (r *rig) retries() int {
	return len(slices.DeleteFunc(r.app.Calls(), func(c bubble.Call) bool { return c.Header.Get("Doorstep-Attempt") == "1" }))
}

func (r *rig) cause() pace.Cause { return r.queue.State().Report.Cause }

func TestRetriesTrickleUntilTheAppRecovers(t *testing.T) {
	const backlog = 2000
	for name, c := range map[string]struct {
		answer        bubble.Answer
		subscriptions int
		perSecond     int
		cause         pace.Cause
	}{
		"500":         {bubble.Answer{Status: 500}, 1, 10, pace.AppFailing},
		"503":         {bubble.Answer{Status: 503}, 4, 10, pace.AppFailing},
		"Retry-After": {bubble.Answer{Status: 429, Lines: "Retry-After: 10\r\n"}, 1, 1, pace.AppAsksToWait},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				app := answering(c.answer)
				rigs := startRigs(t, c.subscriptions, "http", 128, app.handle)
				r := rigs[0]
				for _, r := range rigs {
					r.stock(backlog/c.subscriptions, "old")
				}
				pass(30 * time.Second)
				retries, firsts := r.retries(), len(r.app.Calls())-r.retries()
				pass(time.Minute)
				if rate := (r.retries() - retries + 30) / 60; firsts != backlog || rate != c.perSecond || r.cause() != c.cause {
					t.Errorf("%d first attempts, then %d retries a second, because of %q", firsts, rate, r.cause())
				}

				r.stock(1, "new")
				pass(2 * brakePause)
				if !slices.ContainsFunc(r.app.Calls(), func(c bubble.Call) bool { return c.Body == "new" }) {
					t.Error("a first attempt waits behind the retries")
				}

				app.heal()
				pass(11 * time.Second) // the last Retry-After
				if r.delivered() != backlog/c.subscriptions+1 || r.cause() != "" {
					t.Errorf("%v, slowed by %q", r.fates(), r.cause())
				}
			})
		})
	}
}

func TestASmallBacklogKeepsItsExactTimetable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const backlog = 15
		r := startRig(t, "http", 128, always(bubble.Answer{Status: 500}))
		r.queue.Add(message.Progress{}, numbered(backlog)...)
		pass(r.Rules.Policy.Total() + time.Millisecond)
		if dead := r.fates()[message.Dead]; dead != backlog || r.retries() != backlog*r.Rules.Policy.Retries() {
			t.Errorf("%d died, after %d retries", dead, r.retries())
		}
	})
}

func TestAWaveSparesTheBacklog(t *testing.T) {
	const backlog = 1000
	for name, c := range map[string]struct {
		end  func(*rig, *moodyApp)
		dead int // at most
	}{
		"until a success":     {func(_ *rig, app *moodyApp) { app.heal() }, 12},
		"until backlog retry": {func(r *rig, _ *moodyApp) { r.queue.Hurry() }, backlog},
		"for ten minutes":     {func(*rig, *moodyApp) { pass(10 * time.Minute) }, backlog},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				app := answering(bubble.Answer{Status: 404, Delay: time.Millisecond})
				r := startRig(t, "http", 128, app.handle)
				r.stock(backlog, "old")
				pass(5 * time.Second)
				if dead := r.fates()[message.Dead]; dead > 12 || r.cause() != pace.AppRejecting {
					t.Errorf("%d died, slowed by %q", dead, r.cause())
				}
				c.end(r, app)
				pass(3 * time.Second)
				if s := r.queue.State(); len(s.Settled) != backlog || r.fates()[message.Dead] > c.dead || r.retries() > 0 {
					t.Errorf("%v, after %d retries", r.fates(), r.retries())
				}
			})
		})
	}
}

func TestAWaveSlowsNoNewPushAndSparesTheNextOutagesBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, "http", 128, always(bubble.Answer{Status: 404, Delay: time.Millisecond}))
		r.stock(10, "old")
		pass(10 * time.Second)
		r.stock(100, "new")
		pass(time.Second / 2)
		if dead := r.fates()[message.Dead]; dead != 110 {
			t.Errorf("%d of 110 were tried", dead)
		}
		r.app.Crash()
		r.stock(100, "stored meanwhile")
		pass(time.Second)
		r.app.Restart()
		pass(3 * time.Second)
		if dead := r.fates()[message.Dead] - 110; dead > 12 {
			t.Errorf("%d died after the outage", dead)
		}
	})
}
