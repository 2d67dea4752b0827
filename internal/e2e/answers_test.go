package e2e_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"doorstep/internal/testkit"
)

// patientSidecar starts a fleet of one, which a slow machine cannot push past
// its ack deadline. Later settings win.
func patientSidecar(t *testing.T, handler testkit.Handler, more ...testkit.Settings) (*fleet, *testkit.Sidecar) {
	t.Helper()
	f := newFleet(t, handler, testkit.Settings{"ACK_DEADLINE": "30s", "TIMEOUT": "40s"})
	for _, settings := range more {
		maps.Copy(f.settings, settings)
	}
	return f, f.start()
}

// wantAnswer checks a reply's status, and that its body holds text.
func wantAnswer(t *testing.T, what string, got testkit.Reply, status int, text string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Body, text) {
		t.Errorf("%s: got %d %.200q, want %d with %q", what, got.Status, got.Body, status, text)
	}
	if status == 503 && got.Header.Get("Retry-After") == "" {
		t.Errorf("%s: no Retry-After", what)
	}
}

// rawPush is a request for PushRaw. It starts with a line such as "POST /".
func rawPush(start, body string, headers ...string) string {
	lines := slices.Concat([]string{start + " HTTP/1.1", "Host: example.test"}, headers)
	return fmt.Sprintf("%s\r\nContent-Length: %d\r\n\r\n%s", strings.Join(lines, "\r\n"), len(body), body)
}

// statusesInBody answers each attempt with the next of the statuses that the body lists.
func statusesInBody(call testkit.Call) testkit.Answer {
	statuses := strings.Fields(string(call.Body))
	status, _ := strconv.Atoi(statuses[min(call.Attempt(), len(statuses))-1])
	return testkit.Answer{Status: status, Body: "from the app"}
}

// rawAnswer writes text and hangs up.
func rawAnswer(text string) testkit.Answer {
	return testkit.Answer{Raw: func(conn net.Conn) { _, _ = io.WriteString(conn, text) }}
}

func TestTheSenderLearnsWhatBecameOfItsPush(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, statusesInBody, testkit.Settings{"ACK_STATUS": "200"})
	for _, c := range []struct {
		statuses      string
		status, calls int
		state         string // or else the app's body is wanted
	}{
		{"201", 201, 1, ""},
		{"500 429 503 207", 207, 4, ""}, // the immediate retries
		{"400", 200, 1, "dead"},
		{"302", 200, 1, "dead"},
		{"500 404", 200, 2, "dead"},
		{"500 500 500 500 200", 200, 5, "queued"},
	} {
		before := f.app.Count()
		reply := s.Push("/", c.statuses)
		f.settled()
		calls := f.app.Calls()[before:]
		want := "from the app"
		if c.state != "" {
			want = fmt.Sprintf(`{"id":%q,"status":%q}`, calls[0].ID(), c.state)
		}
		if reply.Status != c.status || reply.Body != want || len(calls) != c.calls {
			t.Errorf("%s: %d %s after %d calls, want %d %s after %d", c.statuses, reply.Status, reply.Body, len(calls), c.status, want, c.calls)
		}
	}
	var letters []string
	for _, letter := range f.settled() {
		letters = append(letters, fmt.Sprintln(letter.Values["reason"], letter.Values["status"], letter.Values["attempts"], letter.Values["response"]))
	}
	if want := []string{"permanent 400 1 from the app\n", "permanent 302 1 from the app\n", "permanent 404 2 from the app\n"}; !slices.Equal(letters, want) {
		t.Errorf("dead letters: %q, want %q", letters, want)
	}
	for result, want := range map[string]float64{"delivered": 2, "dead": 3, "queued": 1} {
		s.WaitMetric(want, "doorstep_received_total", `result="`+result+`"`)
	}
}

func TestTheAppsAnswerIsRelayed(t *testing.T) {
	t.Parallel()
	const ok = "HTTP/1.1 200 OK\r\nConnection: close\r\n"
	mebibyte := strings.Repeat("x", 1<<20)
	f, s := patientSidecar(t, nil)
	for _, c := range []struct {
		name   string
		answer testkit.Answer
		body   string
		header http.Header // beside Content-Length
	}{
		{"no header is invented", testkit.Answer{Body: "hi"}, "hi", http.Header{}},
		{
			"end-to-end headers only",
			testkit.Answer{Lines: []string{
				"set-cookie: a=1", "Set-Cookie: b=2", "Server: app", "Date: then", "x-a: 1", "X-A: 2",
				"connection: X-Hop", "Connection: x-skip", "x-hop: 1", "X-Skip: 1", "keep-alive: timeout=5",
			}},
			"", http.Header{"Set-Cookie": {"a=1", "b=2"}, "Server": {"app"}, "Date": {"then"}, "X-A": {"1", "2"}},
		},
		{"chunked", rawAnswer(ok + "Transfer-Encoding: chunked\r\nTrailer: X-T\r\n\r\n2\r\nhi\r\n0\r\nX-T: 1\r\n\r\n"), "hi", http.Header{}},
		{"HTTP/1.0", rawAnswer("HTTP/1.0 200 OK\r\nContent-Type: a/b\r\n\r\nhi"), "hi", http.Header{"Content-Type": {"a/b"}}},
		{"interim answers", rawAnswer("HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n" + ok + "\r\nhi"), "hi", http.Header{}},
		{"1 MiB", testkit.Answer{Body: mebibyte}, mebibyte, http.Header{}},
		{"over 1 MiB", testkit.Answer{Body: mebibyte + "x", Lines: []string{"Content-Encoding: gzip"}}, "", http.Header{}},
		{"over 1 MiB, of no length", rawAnswer(ok + "\r\n" + mebibyte + "x"), "", http.Header{}},
		{"cut short", rawAnswer(ok + "Content-Length: 5\r\n\r\nhi"), "", http.Header{}},
		{"cut short between chunks", rawAnswer(ok + "Transfer-Encoding: chunked\r\n\r\n2\r\nhi"), "", http.Header{}},
	} {
		before := f.app.Count()
		f.app.Handle(func(testkit.Call) testkit.Answer { return c.answer })
		reply := s.Push("/", "")
		c.header.Set("Content-Length", strconv.Itoa(len(c.body)))
		if reply.Status != 200 || reply.Body != c.body || !maps.EqualFunc(reply.Header, c.header, slices.Equal) || f.app.Count() != before+1 {
			t.Errorf("%s: %d %v %.20q after %d calls", c.name, reply.Status, reply.Header, reply.Body, f.app.Count()-before)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	t.Parallel()
	const chunked = "POST /hooks HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
	limit := strings.Repeat("x", 100<<10)
	f, s := patientSidecar(t, nil, testkit.Settings{"PATH": "/hooks", "MAX_BODY": "100KiB"})
	refusals := []struct {
		request string
		status  int
		cause   string
	}{
		{rawPush("POST /", ""), 404, "no subscription"},
		{rawPush("POST /hooksx", ""), 404, "no subscription"},
		{rawPush("GET /hooks", ""), 405, "METHODS"},
		{rawPush("HEAD /hooks", ""), 405, ""},
		{rawPush("DELETE /hooks", ""), 405, "METHODS"},
		{rawPush("OPTIONS /hooks", ""), 405, "METHODS"},
		{rawPush("POST /hooks/../admin", ""), 400, ".. segment"},
		{rawPush("POST /hooks/%2e%2E/admin", ""), 400, ".. segment"},
		{rawPush("POST /hooks/.", ""), 400, ".. segment"},
		{rawPush("POST /hooks/a#/../../admin", ""), 400, "not a path"},
		{rawPush("POST /hooks", "", "X-A: 1", " 2"), 400, "folded"},
		{rawPush("POST /hooks", "", "X-A: 1\r2"), 400, "well-formed"},
		{rawPush("POST /hooks", "", "Content-Length: 5"), 400, "well-formed"},
		{chunked + "zz\r\n", 400, "badly chunked"},
		{rawPush("POST /hooks", "", "X-A: "+limit[:32<<10]), 431, "32 KiB"},
		{rawPush("POST /hooks", limit+"x"), 413, "MAX_BODY"},
		{rawPush("POST /hooks", strings.Repeat(limit, 20)), 413, "MAX_BODY"},
		{"POST /hooks HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 999999\r\n\r\n", 413, "MAX_BODY"},
		{chunked + fmt.Sprintf("%x\r\n%s\r\n1\r\nx\r\n0\r\n\r\n", len(limit), limit), 413, "MAX_BODY"},
	}
	for _, c := range refusals {
		wantAnswer(t, fmt.Sprintf("%.80q", c.request), s.PushRaw(c.request), c.status, c.cause)
	}
	if f.app.Count() != 0 || f.backlog() != 0 {
		t.Errorf("the app got %d refused requests, and Redis %d", f.app.Count(), f.backlog())
	}
	s.WaitMetric(float64(len(refusals)), "doorstep_received_total", `result="rejected"`)

	wantAnswer(t, "a body at the limit", s.Push("/hooks", limit), 200, "")
	wantAnswer(t, "a chunked one", s.PushRaw(chunked+fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(limit), limit)), 200, "")
	wantAnswer(t, "headers near the limit", s.Push("/hooks", "", "X-A: "+limit[:31<<10]), 200, "")
}

func TestASlowAttemptIsHandedOffAtTheAckDeadline(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, nil, testkit.Settings{"ACK_DEADLINE": "300ms", "POLICY": "none"})
	for _, c := range []struct{ name, body, early, late string }{
		{"a small push", "x", "", "HTTP/1.1 204 No Content\r\n\r\n"},
		{"a large push", strings.Repeat("x", 200<<10), "", "HTTP/1.1 204 No Content\r\n\r\n"},
		{"an answer under way", "x", "HTTP/1.1 204 No Content\r\nX-", "A: 1\r\n\r\n"},
		{"a late failure", "refused", "", "HTTP/1.1 400 Bad Request\r\n\r\n"},
	} {
		f.app.Handle(nil)
		s.Push("/", "") // leaves an open connection
		f.settled()
		before, open := f.app.Count(), make(gate)
		f.app.Handle(func(call testkit.Call) testkit.Answer {
			return testkit.Answer{Raw: func(conn net.Conn) {
				_, _ = io.WriteString(conn, c.early)
				open.handler(t)(call)
				_, _ = io.WriteString(conn, c.late)
			}}
		})
		start := time.Now()
		id := f.queue(s, c.body)
		if took := time.Since(start); took < 300*time.Millisecond || f.backlog() != 1 {
			t.Errorf("%s: answered after %s with %d stored", c.name, took, f.backlog())
		}
		s.PushRaw(rawPush("POST /..", "")) // would overwrite a push that was pooled too soon
		close(open)
		f.settled()
		if calls := f.app.Calls()[before:]; len(calls) != 1 || calls[0].ID() != id || string(calls[0].Body) != c.body {
			t.Errorf("%s: %d calls, want the one attempt to run on", c.name, len(calls))
		}
	}
	if letters := f.settled(); len(letters) != 1 || letters[0].Values["body"] != "refused" {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestWithoutRedisOnlyTheAppCanAcknowledge(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testkit.Relay){"down": (*testkit.Relay).Refuse, "black-holed": (*testkit.Relay).BlackHole} {
		for _, when := range []string{"at the start", "later"} {
			t.Run(name+" "+when, func(t *testing.T) {
				t.Parallel()
				f := newFleet(t, func(call testkit.Call) testkit.Answer {
					answer := statusesInBody(call)
					answer.Delay, _ = time.ParseDuration(cmp.Or(call.Header.Get("Delay"), "0"))
					return answer
				}, testkit.Settings{"ACK_DEADLINE": "300ms"})
				relay := testkit.StartRelay(t, f.redis.Addr)
				if when == "at the start" {
					fault(relay)
				}
				s := f.start(testkit.Settings{"REDIS_URL": "redis://" + relay.Addr})
				fault(relay)

				wantAnswer(t, "a success", s.Push("/", "201"), 201, "from the app")
				wantAnswer(t, "a success after the ack deadline", s.Push("/", "201", "Delay: 500ms"), 201, "from the app")
				wantAnswer(t, "a failure after the ack deadline", s.Push("/", "500", "Delay: 500ms"), 503, "Redis")
				wantAnswer(t, "a retryable failure", s.Push("/", "500"), 503, "Redis")
				wantAnswer(t, "a permanent failure", s.Push("/", "400"), 503, "Redis")
				wantAnswer(t, "/readyz", s.Admin("/readyz"), 200, "ok")
				f.app.Stop()
				wantAnswer(t, "no app", s.Push("/", "201"), 503, "Redis")

				relay.Heal()
				testkit.Eventually(t, "a push to be stored", func() bool { return s.Push("/", "201").State == "queued" })
			})
		}
	}
}

func TestAHealthyPushNeverTouchesRedis(t *testing.T) {
	t.Parallel()
	f := newFleet(t, statusesInBody, testkit.Settings{"ACK_DEADLINE": "10s"})
	relay := testkit.StartRelay(t, f.redis.Addr)
	s := f.start(testkit.Settings{"REDIS_URL": "redis://" + relay.Addr})
	s.WaitMetric(1, "doorstep_store_ready")

	const pushes = 200
	before, start := relay.RoundTrips(), time.Now()
	for range pushes / 2 {
		wantAnswer(t, "a success", s.Push("/", "200"), 200, "from the app")
		wantAnswer(t, "an immediate retry", s.Push("/", "500 200"), 200, "from the app")
	}
	// An idle sidecar polls too, but by the clock.
	if trips, polls := relay.RoundTrips()-before, 15+int(5*time.Since(start).Seconds()); trips > polls {
		t.Errorf("%d round trips to Redis during %d pushes, want only the polls: %d at most", trips, pushes, polls)
	}
}

func TestChallenges(t *testing.T) {
	t.Parallel()
	for _, hold := range []string{"true", "false"} {
		t.Run("HOLD_WHEN_DOWN="+hold, func(t *testing.T) { testChallenges(t, testkit.Settings{"HOLD_WHEN_DOWN": hold}) })
	}
}

func testChallenges(t *testing.T, settings testkit.Settings) {
	t.Parallel()
	const sns, login, challenge = "x-amz-sns-message-type: Notification", "Authorization: Basic Z29vZA==", `Basic realm="app"`
	f, s := patientSidecar(t, func(call testkit.Call) testkit.Answer {
		switch {
		case slices.Contains(call.Lines, login):
			return testkit.Answer{}
		case string(call.Body) == "bare":
			return testkit.Answer{Status: 401}
		}
		return testkit.Answer{Status: 401, Lines: []string{"WWW-Authenticate: " + challenge}, Body: "who?"}
	}, settings)

	reply := s.Push("/", "", sns)
	wantAnswer(t, "no credentials", reply, 401, "who?")
	if got := reply.Header.Get("WWW-Authenticate"); got != challenge || len(f.settled()) != 0 {
		t.Errorf("the challenge is %q, and the dead letters %v", got, f.settled())
	}
	wantAnswer(t, "credentials", s.Push("/", "", sns, login), 200, "")
	wantAnswer(t, "wrong credentials", s.Push("/", "", sns, "Authorization: Basic YmFk"), 200, `"dead"`)
	wantAnswer(t, "a 401 that is no challenge", s.Push("/", "bare", sns), 200, `"dead"`)

	f.app.Stop()
	for range 2 { // the first finds the app down, and the second knows it
		wantAnswer(t, "no credentials and no app", s.Push("/", "", sns), 503, "the app's own answer")
	}
	f.queue(s, "", sns, login)
	f.queue(s, "from another sender")
}

func TestRetryAfterLengthensAWait(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, func(call testkit.Call) testkit.Answer {
		if call.Attempt() > 1 {
			return testkit.Answer{}
		}
		return testkit.Answer{Status: 429, Lines: []string{"retry-after: " + string(call.Body)}}
	}, testkit.Settings{"MAX_RETRY_AFTER": "2s", "JITTER": "0.9"})
	waits := map[string]time.Duration{
		f.queue(s, "1"):    time.Second,
		f.queue(s, "3600"): 2 * time.Second,
		f.queue(s, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)): 2 * time.Second,
	}
	wantAnswer(t, "an unreadable Retry-After", s.Push("/", "soon"), 200, "")

	calls := f.app.WaitCalls(8)
	for id, want := range waits {
		own := slices.DeleteFunc(slices.Clone(calls), func(c testkit.Call) bool { return c.ID() != id })
		if got := own[1].Start.Sub(own[0].End); got < want-5*time.Millisecond || own[1].Attempt() != 2 { // Redis counts whole milliseconds
			t.Errorf("Retry-After: %s: attempt %d came after %s, want %s", own[0].Body, own[1].Attempt(), got, want)
		}
	}
}
