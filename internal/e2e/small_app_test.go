package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"doorstep/internal/store"
	"doorstep/internal/testkit"
)

func untouched(int, *store.Arrival) {}

func TestOneWorkerDrainsABacklogWithoutATimeout(t *testing.T) {
	t.Parallel()
	const backlog = 160
	worker := testkit.NewWorkers(1)
	f := newFleet(t, func(testkit.Call) testkit.Answer {
		worker.Work(50 * time.Millisecond)
		return testkit.Answer{}
	}, testkit.Settings{"TIMEOUT": "3s"})
	f.stockAtOnce(backlog, untouched)
	s := f.start()
	s.WaitMetric(1, "doorstep_slowed", `cause="app_busy"`)
	s.WaitLog("the app has all the calls that it can take")
	testkit.Eventually(t, "status to say so", func() bool { return strings.Contains(f.operate("status"), "app busy") })
	if dead := f.settled(); len(dead) > 0 || f.app.Count() != backlog {
		t.Errorf("%d calls; dead letters: %v", f.app.Count(), dead)
	}
}

func TestAServerThatKeepsItsWorkerForAConnectionStarvesNoOther(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			requests := bufio.NewReader(conn)
			for request, err := http.ReadRequest(requests); err == nil; request, err = http.ReadRequest(requests) {
				_, _ = io.Copy(io.Discard, request.Body)
				time.Sleep(20 * time.Millisecond) // the app's work
				fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n\r\n")
			}
			conn.Close()
		}
	}()
	f := newFleet(t, nil, testkit.Settings{"APP_URL": "http://" + listener.Addr().String(), "TIMEOUT": "4s", "POLICY": "none"})
	f.stockAtOnce(300, untouched)
	f.start()
	if dead := f.settled(); len(dead) > 0 {
		t.Errorf("%d timed out", len(dead))
	}
}

func TestWhileRedisIsAwayPushesGoBeyondTheLimit(t *testing.T) {
	t.Parallel()
	const pushes = 40
	full := make(gate)
	f := newFleet(t, full.handler(t), testkit.Settings{"TIMEOUT": "1m", "ACK_DEADLINE": "1m"})
	s := f.start()
	f.redis.Kill()
	s.WaitMetric(0, "doorstep_store_ready")
	var senders sync.WaitGroup
	for range pushes {
		senders.Go(func() {
			if reply, err := s.Send("POST", "/", "x"); err != nil || !reply.OK() {
				t.Errorf("%+v, %v", reply, err)
			}
		})
	}
	f.app.WaitCalls(pushes)
	close(full)
	senders.Wait()
}

func TestRetriesToAFailingAppTrickleAndFirstAttemptsGoOn(t *testing.T) {
	t.Parallel()
	const backlog = 3000
	f := newFleet(t, testkit.Status(503), nil)
	f.stockAtOnce(backlog, func(_ int, a *store.Arrival) { a.Verdict.Progress.Counted = 1 })
	start := time.Now()
	s := f.start(testkit.Settings{"MODE": "store"})
	s.WaitMetric(1, "doorstep_slowed", `cause="app_failing"`)
	f.stock(3)
	calls := f.app.WaitFor("the first attempts", func(calls []testkit.Call) bool {
		return len(slices.DeleteFunc(calls, func(c testkit.Call) bool { return c.Attempt() > 1 })) == 3
	})
	if allowed := 150 + int(10*time.Since(start).Seconds()); len(calls) > allowed {
		t.Errorf("%d calls, where the cap allows %d", len(calls), allowed)
	}

	f.app.Handle(nil)
	if dead := f.settled(); len(dead) > 0 {
		t.Errorf("dead letters: %v", dead)
	}
	s.WaitLog("no longer slowed")
}

func TestAWaveOfRejectionsSparesTheBacklogUntilBacklogRetry(t *testing.T) {
	t.Parallel()
	const backlog = 200
	f := newFleet(t, testkit.Status(404), nil)
	f.stockAtOnce(backlog, untouched)
	start := time.Now()
	s := f.start()
	s.WaitLog("the app rejects every stored message")
	testkit.Eventually(t, "status to say so", func() bool { return strings.Contains(f.operate("status", "--json"), `"slowed":["app_rejecting"]`) })
	wantOutcome(t, s.Run("backlog", "retry", "--dry-run"), 0, "Would make 0 messages of default due now", "due already")
	if calls, allowed := f.app.Count(), 7+int(time.Since(start).Seconds()); calls > allowed {
		t.Errorf("%d calls, where the wave allows %d", calls, allowed)
	}
	f.operate("backlog", "retry")
	if dead := f.settled(); len(dead) != backlog || f.app.Count() != backlog {
		t.Errorf("%d dead letters after %d calls", len(dead), f.app.Count())
	}
}

func TestBacklogRetryOverridesRetryAfter(t *testing.T) {
	t.Parallel()
	f := newFleet(t, func(testkit.Call) testkit.Answer {
		return testkit.Answer{Status: 429, Lines: []string{"Retry-After: 3000"}}
	}, nil)
	s := f.start()
	f.queue(s, "later")
	f.app.Handle(nil)
	wantOutcome(t, s.Run("backlog", "retry", "--json"), 0, `"retried":1`)
	if dead := f.settled(); len(dead) > 0 || f.app.Count() != 2 {
		t.Errorf("%d calls; dead letters: %v", f.app.Count(), dead)
	}
}

func TestAnUnreadyAppGetsNoMessage(t *testing.T) {
	t.Parallel()
	var ready atomic.Bool
	f := newFleet(t, func(testkit.Call) testkit.Answer {
		if ready.Load() {
			return testkit.Answer{}
		}
		return testkit.Answer{Status: 404}
	}, testkit.Settings{"APP_READY_PATH": "/readyz?full=1"})
	f.stockAtOnce(50, untouched)
	s := f.start()
	for range 2 { // at the start, and after a restart
		s.WaitMetric(1, "doorstep_slowed", `cause="app_not_ready"`)
		wantOutcome(t, s.Run("check"), 1, "APP_READY_PATH: the app answered 404")
		f.queue(s, "new")
		ready.Store(true)
		if dead := f.settled(); len(dead) > 0 {
			t.Fatalf("dead letters: %v", dead)
		}
		f.app.Stop()
		f.queue(s, "while it is down")
		ready.Store(false)
		f.app.Start()
	}
	if first := f.app.Calls()[0]; first.Method != http.MethodGet || first.Target != "/readyz?full=1" {
		t.Errorf("it asked %s %s", first.Method, first.Target)
	}
}
