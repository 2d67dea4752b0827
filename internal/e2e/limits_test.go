package e2e_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"doorstep/internal/testkit"
)

const chunkedHead = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"

// partOfAPush announces a body of the given length, and has only some of it.
func partOfAPush(length, sent int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", length, strings.Repeat("x", sent))
}

func TestStalledUploadsLeaveMemoryForOthers(t *testing.T) {
	t.Parallel()
	const large = 4 << 20 // a quarter of MAX_IN_FLIGHT, as by default
	_, s := patientSidecar(t, nil, testkit.Settings{"MAX_IN_FLIGHT": "16MiB", "MAX_BODY": "4MiB"})
	var uploads []net.Conn
	for range 4 {
		uploads = append(uploads, dialSidecar(t, s, partOfAPush(large, 100<<10)))
	}
	s.WaitMetric(3, "doorstep_received_total", `result="unavailable"`)
	wantAnswer(t, "a small push", s.Push("/", "x"), 200, "")
	wantAnswer(t, "one of 1 MiB", s.Push("/", strings.Repeat("x", 1<<20)), 200, "")
	wantAnswer(t, "another large one", s.PushRaw(partOfAPush(large, large)), 503, "MAX_IN_FLIGHT")

	for _, conn := range uploads {
		conn.Close()
	}
	s.WaitMetric(0, "doorstep_in_flight_bytes")
	wantAnswer(t, "a large one afterwards", s.PushRaw(partOfAPush(large, large)), 200, "")
}

func TestATruncatedUploadReachesNobody(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, nil)
	for _, start := range []string{
		partOfAPush(10, 9), partOfAPush(20<<10, 10<<10), partOfAPush(200<<10, 100<<10),
		chunkedHead + "2\r\nh", chunkedHead + "2\r\nhi", chunkedHead + "2\r\nhi\r\n", chunkedHead + "2\r\nhi\r\n0", chunkedHead + "2\r\nhi\r\n0\r\n",
	} {
		conn := dialSidecar(t, s, start)
		_ = conn.CloseWrite()
		wantAnswer(t, fmt.Sprintf("%.80q", start), nextAnswer(t, conn), 400, "")
	}
	if f.app.Count() != 0 || f.backlog() != 0 {
		t.Errorf("the app got %d, and Redis %d", f.app.Count(), f.backlog())
	}
	s.WaitMetric(0, "doorstep_in_flight_bytes")
}

func TestASenderMayBeSlowButMayNotStall(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, nil)
	stalled := map[string]net.Conn{}
	for _, start := range []string{
		"POST / HTTP/1.1\r\nHo", partOfAPush(10, 9), partOfAPush(20<<10, 10<<10), chunkedHead + "2\r\nh", chunkedHead + "2\r\nhi",
	} {
		stalled[start] = dialSidecar(t, s, start)
	}

	// This upload outlasts the ten seconds that the others get.
	const piece, pieces = 32 << 10, 22
	steady := dialSidecar(t, s, partOfAPush(piece*pieces, 0))
	for range pieces {
		time.Sleep(500 * time.Millisecond)
		_, _ = io.WriteString(steady, strings.Repeat("x", piece))
	}
	wantAnswer(t, "a steady upload", nextAnswer(t, steady), 200, "")
	for start, conn := range stalled {
		wantAnswer(t, fmt.Sprintf("%.80q", start), nextAnswer(t, conn), 503, "too slowly")
	}
	if f.app.Count() != 1 {
		t.Errorf("the app got %d calls", f.app.Count())
	}
}

func TestAFullSubscriptionStillPassesHealthyPushes(t *testing.T) {
	t.Parallel()
	_, s := patientSidecar(t, statusesInBody, testkit.Settings{"MAX_STORED": "1MiB", "MAX_BODY": "1MiB"})
	padding := strings.Repeat(" ", 600<<10)
	wantAnswer(t, "the first failure", s.Push("/", "400"+padding), 200, `"dead"`)
	wantAnswer(t, "the second", s.Push("/", "400"+padding), 503, "MAX_STORED")
	wantAnswer(t, "a success", s.Push("/", "200"+padding), 200, "from the app")
}

func TestPushesBeyondConcurrencyAreStoredUntried(t *testing.T) {
	t.Parallel()
	open := make(gate)
	f, s := patientSidecar(t, open.handler(t), testkit.Settings{"CONCURRENCY": "1", "PASS_GET": "true"})
	push, get := dialSidecar(t, s, rawPush("POST /", "")), dialSidecar(t, s, rawPush("GET /", ""))
	f.app.WaitCalls(2)
	id := f.queue(s, "")
	wantAnswer(t, "another GET", s.PushRaw(rawPush("GET /", "")), 503, "the app's own answer")
	if f.app.Count() != 2 {
		t.Errorf("the app has %d calls", f.app.Count())
	}

	close(open)
	wantAnswer(t, "the first push", nextAnswer(t, push), 200, "")
	wantAnswer(t, "the first GET", nextAnswer(t, get), 200, "")
	if call := f.app.WaitCalls(3)[2]; call.ID() != id || call.Attempt() != 1 {
		t.Errorf("the stored push came as %q", call.Lines)
	}
}

func TestAnswersThatNeverEnd(t *testing.T) {
	t.Parallel()
	forever := func(start, again string, pause time.Duration) testkit.Answer {
		return testkit.Answer{Raw: func(conn net.Conn) {
			for _, err := io.WriteString(conn, start); err == nil; _, err = io.WriteString(conn, again) {
				time.Sleep(pause)
			}
		}}
	}
	const ok, slowly = "HTTP/1.1 200 OK\r\n", 50 * time.Millisecond
	for _, c := range []struct {
		name    string
		answer  testkit.Answer
		failure string // or it is delivered
	}{
		{"a trickling body", forever(ok+"\r\n", "x", slowly), ""},
		{"a flood of chunks", forever(ok+"Transfer-Encoding: chunked\r\n\r\n", "400\r\n"+strings.Repeat("x", 0x400)+"\r\n", 0), ""},
		{"silence", forever("", "", slowly), "no answer within 2s"},
		{"a trickling head", forever(ok+"X-A: ", "x", slowly), "no answer within 2s"},
		{"a flood of headers", forever(ok, "X-A: "+strings.Repeat("x", 1000)+"\r\n", 0), "32 KiB"},
		{"a flood of interim answers", forever("", "HTTP/1.1 100 Continue\r\n\r\n", 0), "not HTTP/1.1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f, s := patientSidecar(t, func(testkit.Call) testkit.Answer { return c.answer },
				testkit.Settings{"TIMEOUT": "2s", "ACK_DEADLINE": "1s", "POLICY": "none"})
			reply, letters := s.Push("/", "x"), f.settled()
			if !reply.OK() || f.app.Count() != 1 || (c.failure == "") != (len(letters) == 0) ||
				c.failure != "" && !strings.Contains(letters[0].Values["error"].(string), c.failure) {
				t.Errorf("%d after %d calls, with the dead letters %v", reply.Status, f.app.Count(), letters)
			}
		})
	}
}

func TestAnAppThatAnswersDuringAnUpload(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 12<<20) // more than the sockets hold
	for _, c := range []struct {
		name   string
		status int
		hangUp bool
		want   string // the dead letter's reason and status
	}{
		{"refuses and hangs up", 413, true, "permanent 413"},
		{"refuses and stops reading", 413, false, "permanent 413"},
		{"accepts and hangs up", 200, true, ""},
		{"accepts and stops reading", 200, false, "exhausted 0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			app := serveApp(t, "tcp", "127.0.0.1:0", nil, func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := http.NewResponseController(w).Hijack()
				defer conn.Close()
				fmt.Fprintf(conn, "HTTP/1.1 %d Early\r\nContent-Length: 0\r\n\r\n", c.status)
				if !c.hangUp {
					<-t.Context().Done()
				}
			})
			f, s := patientSidecar(t, nil, testkit.Settings{"APP_URL": "http://" + app, "TIMEOUT": "2s", "POLICY": "none"})
			reply, got := s.Push("/", body), ""
			for _, letter := range f.settled() {
				got += fmt.Sprint(letter.Values["reason"], " ", letter.Values["status"])
			}
			if !reply.OK() || got != c.want {
				t.Errorf("answered %d with the dead letter %q, want %q", reply.Status, got, c.want)
			}
		})
	}
}

func TestAPushThatCanNeverFitInMemoryIsToldSo(t *testing.T) {
	t.Parallel()
	_, s := patientSidecar(t, nil, testkit.Settings{"MAX_IN_FLIGHT": "1MiB"})
	wantAnswer(t, "a push over the limit", s.PushRaw(partOfAPush(2<<20, 2<<20)), 503, "alone is over MAX_IN_FLIGHT")
}
