package e2e_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/store"
	"doorstep/internal/store/link"
	"doorstep/internal/testkit"
	"doorstep/internal/testkit/storekit"
)

// A fleet is the sidecars of one service, with one Redis and one app.
type fleet struct {
	t        *testing.T
	redis    *testkit.Redis
	app      *testkit.App
	settings testkit.Settings
}

func newFleet(t *testing.T, handler testkit.Handler, settings testkit.Settings) *fleet {
	t.Helper()
	return fleetOn(t, testkit.StartRedis(t), handler, settings)
}

// fleetOn is a fleet on a Redis that the test has started. Settings may name
// another way to it.
func fleetOn(t *testing.T, server *testkit.Redis, handler testkit.Handler, settings ...testkit.Settings) *fleet {
	t.Helper()
	f := &fleet{t: t, redis: server, app: testkit.StartApp(t, handler)}
	f.settings = testkit.Settings{"REDIS_URL": server.URL, "SERVICE": "fleet", "APP_URL": f.app.URL}
	for _, more := range settings {
		maps.Copy(f.settings, more)
	}
	return f
}

// start starts a sidecar, with any settings of its own.
func (f *fleet) start(own ...testkit.Settings) *testkit.Sidecar {
	f.t.Helper()
	settings := maps.Clone(f.settings)
	for _, more := range own {
		maps.Copy(settings, more)
	}
	return testkit.StartSidecar(f.t, settings)
}

// queue pushes a body that must be answered "queued", and returns its id.
func (f *fleet) queue(s *testkit.Sidecar, body string, headers ...string) string {
	f.t.Helper()
	reply := s.Push("/", body, headers...)
	if reply.Status != 200 || reply.State != "queued" {
		f.t.Fatalf("pushing %q: %+v", body, reply)
	}
	return reply.ID
}

// stock stores n messages, "0" and up, without delivering any.
func (f *fleet) stock(n int) {
	f.t.Helper()
	s := f.start(testkit.Settings{"INGEST_ONLY": "true"})
	for i := range n {
		f.queue(s, fmt.Sprint(i))
	}
	s.Stop()
}

// stockAtOnce stores n messages, far faster than pushes could, each as adjust leaves it.
func (f *fleet) stockAtOnce(n int, adjust func(i int, a *store.Arrival)) {
	f.t.Helper()
	queue, stop := f.openQueue(store.Options{Role: store.Command})
	defer stop()
	arrivals := make([]*store.Arrival, n)
	for i := range arrivals {
		arrivals[i] = storekit.Arrival("", "")
		arrivals[i].Message.Target, arrivals[i].Message.Header = []byte("/"), nil
		adjust(i, arrivals[i])
	}
	for batch := range slices.Chunk(arrivals, store.MaxBatch) {
		if err := storekit.Enqueue(queue, batch...); err != nil {
			f.t.Fatal(err)
		}
	}
}

func (f *fleet) openQueue(options store.Options) (_ *store.Queue, stop func()) {
	options.Name = "default"
	return storekit.Open(f.t, storekit.Connect(f.t, "fleet", link.Options{URL: f.redis.URL}), options)
}

func (f *fleet) key(name string) string { return "doorstep:{fleet:default}:" + name }

func (f *fleet) backlog() int64 { return f.redis.Client.HLen(f.t.Context(), f.key("bodies")).Val() }

// settled waits for the backlog to empty, and returns the dead letters.
func (f *fleet) settled() []redis.XMessage {
	f.t.Helper()
	testkit.Eventually(f.t, "the backlog to empty", func() bool { return f.backlog() == 0 })
	return f.redis.Client.XRange(f.t.Context(), f.key("dlq"), "-", "+").Val()
}

// evenPolicy has so many retries, all after the same number of seconds.
func evenPolicy(retries int, seconds float64) testkit.Settings {
	return testkit.Settings{"JITTER": "0", "POLICY_LIMITS": "off", "POLICY": fmt.Sprintf(
		`{"healthyRetryPolicy":{"numRetries":%d,"minDelayTarget":%g,"maxDelayTarget":%[2]g}}`, retries, seconds)}
}

// A gate is a handler that answers 200 only once it is opened.
type gate chan struct{}

func (g gate) handler(t *testing.T) testkit.Handler {
	return func(testkit.Call) testkit.Answer {
		select {
		case <-g:
		case <-t.Context().Done():
		}
		return testkit.Answer{}
	}
}
