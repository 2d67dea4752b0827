package subscription_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"doorstep/internal/budget"
	"doorstep/internal/content"
	"doorstep/internal/message"
	"doorstep/internal/metrics"
	"doorstep/internal/store"
	"doorstep/internal/subscription"
	"doorstep/internal/testkit/bubble"
	"doorstep/proxy/app"
	"doorstep/retry"
	"doorstep/retry/dispatch"
)

func TestMain(m *testing.M) { bubble.Main(m) }

const ackDeadline, timeout = 2 * time.Second, 15 * time.Second

var errOutage = errors.New("outage")

// A rig is a subscription with a queue and an app of its own, on controlled time.
type rig struct {
	*subscription.Subscription
	queue  *bubble.Queue
	app    *bubble.App
	memory *budget.Budget
}

// newRig has the app give the answers in turn, and then the last for ever. At the
// test's end no memory, slot or reservation may be left taken.
func newRig(t *testing.T, mode subscription.Mode, memory *budget.Budget, answers ...bubble.Answer) *rig {
	r := &rig{queue: bubble.NewQueue(), memory: memory}
	r.app = bubble.NewApp(t, func(bubble.Call) bubble.Answer { return answers[min(len(r.app.Calls()), len(answers))-1] })
	policy, _ := retry.ParsePolicy("http", true)
	statuses, _ := retry.ParseFailures("5xx")
	r.Subscription = &subscription.Subscription{
		Mode: mode, AckDeadline: ackDeadline, Queue: r.queue, Memory: memory.NewAccounts(), MessageLog: zerolog.Nop(), Metrics: metrics.New("").Subscription("s"),
	}
	r.Dispatcher = dispatch.Start(dispatch.Options{
		Takings: &r.Takings,
		Rules:   retry.Rules{Policy: policy, RetryStatuses: statuses, HoldWhenDown: true}, Queue: r.queue, Log: r.MessageLog, MessageLog: r.MessageLog, Metrics: r.Metrics,
	}, dispatch.Destination{Client: r.app.ClientWith(timeout), Capacity: dispatch.NewCapacity(), Concurrency: 4})
	go r.app.Run(t.Context())
	t.Cleanup(func() {
		<-r.Dispatcher.Drain() // which waits for every slot
		synctest.Wait()
		if used, s := memory.Used(), r.queue.State(); used != 0 || s.Reserved != 0 || s.Held != 0 {
			t.Errorf("%d bytes are left held; %+v", used, s)
		}
	})
	return r
}

func accept(header, body string, rigs ...*rig) (subscription.Result, error) {
	m := message.Message{ID: message.NewID(), ReceivedAt: time.Now(), Method: "POST", Target: []byte("/"), Header: message.Header(header), Body: []byte(body)}
	push := subscription.Push{Memory: rigs[0].Memory.Pushes.Overdraw(m.Size()), Answer: new(app.Answer)}
	push.Message = m.CopyTo(push.Memory.Buffer())
	var all subscription.FanOut
	for _, r := range rigs {
		all = append(all, r.Subscription)
	}
	return all.Accept(&push)
}

func TestWhatASenderHearsAndWhen(t *testing.T) {
	const direct, stored, sync = subscription.Direct, subscription.Store, 100 * time.Millisecond
	type answers = []bubble.Answer
	type result = subscription.Result
	delivered, queued := result{Fate: message.Delivered, Answered: true}, result{Fate: message.Queued}
	slow, failing := bubble.Answer{Delay: 5 * time.Second}, bubble.Answer{Status: 500}
	outage, full := func(r *rig) { r.queue.WriteError = errOutage }, func(r *rig) { r.queue.Refusal = store.ErrFull }
	const disk = time.Second
	slowDisk := func(r *rig) { r.queue.Sync, r.queue.ConfirmTime = disk, disk }
	archiving := func(r *rig) {
		slowDisk(r)
		r.Archives = true
	}
	quick, late := bubble.Answer{Delay: 10 * time.Millisecond}, bubble.Answer{Delay: 1500 * time.Millisecond}
	for name, c := range map[string]struct {
		mode    subscription.Mode
		answers answers
		adjust  func(*rig)
		want    result
		err     error
		after   time.Duration
		calls   int // by the time of the answer
	}{
		"a healthy app":                     {direct, answers{{}}, outage, delivered, nil, 0, 1},
		"immediate retries need no Redis":   {direct, answers{failing, failing, {}}, outage, delivered, nil, 0, 3},
		"the first delay is stored":         {direct, answers{failing}, nil, queued, nil, sync, 4},
		"a permanent failure":               {direct, answers{{Status: 422}}, nil, result{Fate: message.Dead}, nil, sync, 1},
		"a failure that cannot be stored":   {direct, answers{failing}, outage, result{}, errOutage, sync, 4},
		"a challenge":                       {direct, answers{{Status: 401, Lines: "WWW-Authenticate: Basic\r\n"}}, nil, result{Answered: true}, nil, 0, 1},
		"a slow app":                        {direct, answers{slow}, nil, queued, nil, ackDeadline + sync, 1},
		"a slow success without Redis":      {direct, answers{slow}, full, delivered, nil, slow.Delay, 1},
		"a hung app without Redis":          {direct, answers{{Delay: time.Hour}}, full, queued, store.ErrFull, timeout, 1},
		"an app that is down":               {direct, answers{{}}, func(r *rig) { r.app.Crash() }, queued, nil, sync, 0},
		"paused":                            {direct, answers{{}}, func(r *rig) { r.queue.SetPaused(true) }, queued, nil, sync, 0},
		"store first, with a slow app":      {stored, answers{slow}, nil, queued, nil, sync, 1},
		"store first sends nothing unsaved": {stored, answers{{}}, outage, result{}, errOutage, sync, 0},
		"the app's success spares the disk": {stored, answers{quick}, slowDisk, queued, nil, quick.Delay, 1},
		"its failure does not":              {stored, answers{{Status: 422}}, slowDisk, queued, nil, disk, 1},
		"nor does it spare an archive":      {stored, answers{quick}, archiving, queued, nil, disk, 1},
		"a slow push is stored in time":     {direct, answers{slow}, slowDisk, queued, nil, ackDeadline, 1},
		"and still gets the app's answer":   {direct, answers{late}, slowDisk, delivered, nil, late.Delay, 1},
		"store first, when full":            {stored, answers{{}}, full, result{}, store.ErrFull, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, c.mode, budget.New(1<<20, 1), c.answers...)
				r.queue.ConfirmTime = sync
				synctest.Wait()
				if c.adjust != nil {
					c.adjust(r)
				}
				start := time.Now()
				got, err := accept("", "body", r)
				if calls := len(r.app.Calls()); err == nil && got != c.want || !errors.Is(err, c.err) || time.Since(start) != c.after || calls != c.calls {
					t.Errorf("%+v, %v after %s and %d calls", got, err, time.Since(start), calls)
				}
			})
		})
	}
}

func TestASlowAttemptGoesOnWithoutItsBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body := strings.Repeat("x", 200<<10)
		r := newRig(t, subscription.Direct, budget.New(1<<20, 1), bubble.Answer{Delay: 10 * time.Second})
		if got, err := accept("", body, r); got.Fate != message.Queued || err != nil {
			t.Fatalf("%+v, %v", got, err)
		}
		time.Sleep(time.Second)
		if used := r.memory.Used(); used != 0 {
			t.Errorf("%d bytes are held for a body that is sent and stored", used)
		}
		time.Sleep(time.Minute)
		if calls, s := r.app.Calls(), r.queue.State(); len(calls) != 1 || calls[0].Body != body || s.Settled[0].Fate != message.Delivered {
			t.Errorf("%d calls; %d waiting", len(calls), len(s.Waiting))
		}
	})
}

func TestPushesBeyondTheSlotsAreStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, subscription.Direct, budget.New(1<<20, 1), bubble.Answer{Delay: time.Second})
		fates := make(chan message.Fate, 10)
		for range cap(fates) {
			go func() {
				got, _ := accept("", "body", r)
				fates <- got.Fate
			}()
		}
		synctest.Wait()
		atOnce := len(fates)
		time.Sleep(time.Minute)
		for _, call := range r.app.Calls() {
			if call.Overlaps >= 4 {
				t.Errorf("a call came beside %d others", call.Overlaps)
			}
		}
		if calls := len(r.app.Calls()); atOnce != 6 || <-fates != message.Queued || calls != 10 {
			t.Errorf("%d were answered at once, and %d reached the app", atOnce, calls)
		}
	})
}

func TestAFanOutStoresEveryWantedCopyOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := budget.New(1<<20, 2)
		all, picky := newRig(t, subscription.Store, memory, bubble.Answer{}), newRig(t, subscription.Store, memory, bubble.Answer{})
		picky.Rules.Filter, _ = content.ParseFilter(`{"Kind":["order"]}`, content.Attributes)
		for _, step := range []struct {
			kind       string
			refusal    error
			err        error
			all, picky int
		}{
			{"order", nil, nil, 1, 1},
			{"other", nil, nil, 2, 1},
			{"order", store.ErrFull, store.ErrFull, 2, 1},
			{"other", store.ErrFull, nil, 3, 1},
		} {
			picky.queue.Refusal = step.refusal
			got, err := accept("Kind: "+step.kind+"\r\n", "body", all, picky)
			synctest.Wait()
			if !errors.Is(err, step.err) || err == nil && got.Fate != message.Queued || len(all.app.Calls()) != step.all || len(picky.app.Calls()) != step.picky {
				t.Errorf("%+v: %+v, %v; %d and %d calls", step, got, err, len(all.app.Calls()), len(picky.app.Calls()))
			}
		}
		if got, err := accept("", "body", picky); got.Fate != message.Filtered || err != nil {
			t.Errorf("an unwanted push: %+v, %v", got, err)
		}
	})
}
