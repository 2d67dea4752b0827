package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/internal/testkit"
)

// buryAtOnce adds n dead letters, "0" and up, in ten groups.
func (f *fleet) buryAtOnce(n int) {
	f.t.Helper()
	f.stockAtOnce(n, func(i int, e *store.Arrival) {
		group := strconv.Itoa(i % 10)
		e.Verdict = message.Failure{Reason: message.Permanent}.Verdict()
		e.Message.Header, e.Message.Body, e.Message.Group = message.Header("Part: "+group+"\r\n"), []byte(strconv.Itoa(i)), group
	})
}

// redriveCounts are the output of a redrive or replay with --json.
type redriveCounts struct{ Sent, Gone, Filtered, Unkeyed, Left int }

func TestRedriveSurvivesSignalsAndRivals(t *testing.T) {
	t.Parallel()
	const letters = 1500
	for _, into := range []string{"default", "repairs"} {
		t.Run(into, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, nil, testkit.Settings{
				"SUBSCRIPTIONS": "default,repairs", "SUB_DEFAULT_PATH": "/", "SUB_REPAIRS_PATH": "none", "GROUP_BY": "header:Part",
			})
			f.start().Stop()
			f.buryAtOnce(letters)
			left := func() int64 { return f.redis.Client.XLen(t.Context(), f.key("dlq")).Val() }
			begin := func(rate string) *testkit.Process {
				return testkit.Start(t, testkit.Command(t, f.operator(), "dlq", "redrive", "-s", "default", "--into", into, "--json", "--rate", rate))
			}
			cutOff := func(signal syscall.Signal) testkit.Result {
				before, p := left(), begin("100")
				testkit.Eventually(t, "the redrive to begin", func() bool { return left() < before })
				p.Signal(signal)
				return p.Result()
			}

			interrupted := cutOff(syscall.SIGINT)
			wantOutcome(t, interrupted, 1, "interrupted")
			if sent := decodeLines[redriveCounts](t, interrupted.Stdout)[0].Sent; int64(letters-sent) != left() {
				t.Errorf("it reports %d, and %d are left", sent, left())
			}
			cutOff(syscall.SIGKILL)
			cutOff(syscall.SIGKILL)
			for _, rival := range []*testkit.Process{begin("1000"), begin("1500")} {
				wantOutcome(t, rival.Result(), 0)
			}
			wantOutcome(t, begin("1000").Result(), 0, `"sent":0,"gone":0`)
			if stored := f.redis.Client.HLen(t.Context(), "doorstep:{fleet:"+into+"}:bodies").Val(); stored != letters || left() != 0 {
				t.Fatalf("%d are in the backlog, and %d are left", stored, left())
			}

			f.start()
			var seen [10]int
			for _, call := range f.app.WaitCalls(letters) {
				n, _ := strconv.Atoi(string(call.Body))
				if n/10 != seen[n%10] {
					t.Fatalf("%d came as number %d of its group", n, seen[n%10])
				}
				seen[n%10]++
			}
		})
	}
}

func TestRedriveMakesOnePassWhileTheAppStillFails(t *testing.T) {
	t.Parallel()
	const letters = 2*store.MaxBatch + 50
	f := newFleet(t, testkit.Status(500), testkit.Settings{"POLICY": "none"})
	f.start()
	f.buryAtOnce(letters)
	if got := decodeLines[redriveCounts](t, f.operate("dlq", "redrive", "--json", "--rate", "300")); got[0] != (redriveCounts{Sent: letters}) {
		t.Errorf("%+v", got)
	}
	if dead := len(f.settled()); dead != letters || f.app.Count() != letters {
		t.Errorf("%d dead letters after %d calls", dead, f.app.Count())
	}
}

func TestOnlyTheSendersRepeatIsADuplicate(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testkit.Status(400), testkit.Settings{"DEDUP_BY": "body", "GROUP_BY": "header:Cookie", "ARCHIVE": "1d", "MAX_ARCHIVE": "1MiB"})
	s := f.start()
	headers := []string{"Authorization: Bearer hunter2", "Cookie: crumb"}
	f.queue(s, "X", headers...)
	f.awaitLetters(1)
	f.app.Handle(nil)
	f.queue(s, "X", headers...) // the first has died, so the sender's redelivery counts
	f.operate("dlq", "redrive")
	f.operate("replay", "--from", "1h")
	if reply := s.Push("/", "X", headers...); reply.State != "duplicate" {
		t.Errorf("the repeat was answered %+v", reply)
	}
	f.settled()

	calls := f.app.Calls()
	var origins []string
	for _, call := range calls {
		origins = append(origins, call.Header.Get("Doorstep-Origin"))
		first := calls[slices.IndexFunc(calls, func(c testkit.Call) bool { return c.ID() == call.ID() })]
		if lines := slices.DeleteFunc(call.Lines, func(l string) bool { return strings.HasPrefix(l, "Doorstep-Origin") }); !slices.Equal(lines, first.Lines) {
			t.Errorf("the first call had %q, and a later one %q", first.Lines, lines)
		}
	}
	archived := f.redis.Client.XLen(t.Context(), f.key("archive")).Val()
	if !slices.Equal(origins, []string{"", "", "redrive", "replay", "replay"}) || archived != 2 {
		t.Errorf("origins %q, with %d archived", origins, archived)
	}
}

func TestRedriveLeavesWhatItCannotSend(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, testkit.Settings{"GROUP_BY": "header:Prat"})
	s := f.start()
	s.Push("/", "keyed", "Part: a")
	keyless := s.Push("/", "keyless").ID
	s.Stop()
	byHand := func(body, headers string) {
		now := time.Now()
		f.redis.Do("XADD", f.key("dlq"), "*", "id", message.NewID().String(), "received_at", now.Format(time.RFC3339),
			"method", "POST", "uri", "/", "headers", headers, "body", body)
	}
	byHand("malformed", "Part: a\r\n\r\n")
	byHand("sound", "Part: a\r\n")
	f.redis.Do("XADD", f.key("dlq"), "*", "reason", "corrupt", "body", "junk")

	f.start(testkit.Settings{"GROUP_BY": "header:Part"})
	wantOutcome(t, testkit.Run(t, f.operator(), "dlq", "redrive"), 1,
		"Redrove 2 ", "3 left in place", keyless+".*no header:Part", "added by hand, and its headers", "it is corrupt")
	if left, calls := f.settled(), f.app.Calls(); len(left) != 3 || len(calls) != 2 || string(calls[0].Body) != "keyed" || string(calls[1].Body) != "sound" {
		t.Errorf("left %v, and sent %v", left, calls)
	}
}

func TestRedriveIntoAFullSubscriptionWaits(t *testing.T) {
	t.Parallel()
	hold := make(gate)
	f := newFleet(t, hold.handler(t), testkit.Settings{
		"SUBSCRIPTIONS": "default,small", "SUB_DEFAULT_PATH": "/", "SUB_SMALL_PATH": "none",
		"SUB_SMALL_MAX_STORED": "8KiB", "SUB_SMALL_MAX_BODY": "1KiB",
	})
	f.start()
	f.buryAtOnce(60)
	p := testkit.Start(t, testkit.Command(t, f.operator(), "dlq", "redrive", "-s", "default", "--into", "small"))
	testkit.Eventually(t, "it to wait", func() bool { return strings.Contains(p.Stderr(), "has reached MAX_STORED") })
	close(hold)
	wantOutcome(t, p.Result(), 0, "Redrove 60 dead letters of default into small")
	if group := f.app.WaitCalls(60)[0].Header.Get("Doorstep-Group"); group != "" {
		t.Errorf("an unordered subscription delivered the group %q", group)
	}
}

func TestReplayTakesItsRangeWhileLiveTrafficGoesOn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, testkit.Settings{"GROUP_BY": "all", "ARCHIVE": "1d", "MAX_ARCHIVE": "8MiB"})
	s := f.start()
	for i := range 40 {
		f.queue(s, fmt.Sprint(i))
		time.Sleep(2 * time.Millisecond) // for a time of its own
	}
	first := f.app.WaitCalls(40)
	receivedAt := func(i int) string { return first[i].Header.Get("Doorstep-Received-At") }
	replay := testkit.Start(t, testkit.Command(t, f.operator(), "replay", "--from", receivedAt(10), "--to", receivedAt(29), "--rate", "40"))
	live := 0
	testkit.Eventually(t, "the replay to end", func() bool {
		f.queue(s, "live")
		live++
		return replay.Exited()
	})
	wantOutcome(t, replay.Result(), 0, "Replayed 20 messages")
	f.settled()

	later := f.app.Calls()[40:]
	replayed := slices.DeleteFunc(slices.Clone(later), func(call testkit.Call) bool { return call.Header.Get("Doorstep-Origin") != "replay" })
	if len(later) != 20+live || !slices.EqualFunc(replayed, first[10:30], func(a, b testkit.Call) bool {
		return a.ID() == b.ID() && a.Header.Get("Doorstep-Sequence") == b.Header.Get("Doorstep-Sequence")
	}) {
		t.Errorf("%d calls for %d live pushes, and these replayed: %v", len(later), live, replayed)
	}
}

func TestRedriveIntoAPullSubscriptionAcrossACluster(t *testing.T) {
	t.Parallel()
	cluster, app := testkit.StartCluster(t), testkit.StartApp(t, testkit.Status(400))
	if cluster.Owner("{shop:orders}") == cluster.Owner("{shop:repairs}") {
		t.Fatal("the two subscriptions must be on different primaries")
	}
	s := testkit.StartSidecar(t, testkit.Settings{
		"REDIS_URL": cluster.URL, "REDIS_MODE": "cluster", "SERVICE": "shop", "APP_URL": app.URL, "SQS_LISTEN": "127.0.0.1:0",
		"SUBSCRIPTIONS": "orders,repairs", "SUB_ORDERS_PATH": "/hooks", "SUB_REPAIRS_PATH": "none", "SUB_REPAIRS_MODE": "pull",
	})
	s.Push("/hooks", "broken")
	wantOutcome(t, s.Run("dlq", "redrive", "--subscription", "orders", "--into", "repairs"), 0, "Redrove 1 ")
	wantOutcome(t, s.Run("status", "--all"), 0, `shop +orders +0 +- +0 `, `shop +repairs +1 `)
	wantOutcome(t, s.Run("check"), 0, "memory +orders may store 2GiB", "memory +repairs may store 2GiB")
	if got := sqsBodies(newSQSWorker(t, s, "repairs").receive(1)); got[0] != "broken" {
		t.Errorf("the worker got %q", got)
	}
}

func TestRivalCommandsGiveEachLetterOneFate(t *testing.T) {
	t.Parallel()
	const letters = 6000
	f := newFleet(t, nil, testkit.Settings{"SUBSCRIPTIONS": "default,a,b", "PATH": "none", "INGEST_ONLY": "true"})
	s := f.start()
	f.buryAtOnce(letters)
	var rivals []*testkit.Process
	for _, command := range []string{"redrive --into a", "redrive --into b", "redrive", "purge --yes --limit 1500"} {
		rivals = append(rivals, testkit.Start(t, s.Command(strings.Fields("dlq "+command+" --json -s default")...)))
	}
	type counts struct{ Sent, Purged int }
	var told counts
	for _, rival := range rivals {
		own := decodeLines[counts](t, rival.Result().Stdout)[0]
		told = counts{told.Sent + own.Sent, told.Purged + own.Purged}
	}
	waiting := 0
	for _, name := range []string{"default", "a", "b"} {
		waiting += int(f.redis.Client.HLen(t.Context(), "doorstep:{fleet:"+name+"}:bodies").Val())
	}
	left := f.redis.Client.Exists(t.Context(), f.key("dlq:moving")).Val() + f.redis.Client.XLen(t.Context(), f.key("dlq")).Val()
	if told.Sent+told.Purged != letters || waiting != told.Sent || left > 0 {
		t.Errorf("the commands told of %+v; %d are waiting, and %d left", told, waiting, left)
	}
}
