package e2e_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"doorstep/internal/testkit"
)

// sendersLines returns a call's header lines without those that Doorstep adds.
func sendersLines(call testkit.Call) []string {
	return slices.DeleteFunc(slices.Clone(call.Lines), func(line string) bool { return strings.HasPrefix(line, "Doorstep-") })
}

// dialSidecar opens a connection to LISTEN and writes the start of a request.
func dialSidecar(t *testing.T, s *testkit.Sidecar, start string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.Patience))
	if _, err := io.WriteString(conn, start); err != nil {
		t.Fatal(err)
	}
	return conn.(*net.TCPConn)
}

// nextAnswer reads one answer, interim or not, when no other is on its way.
func nextAnswer(t *testing.T, conn net.Conn) testkit.Reply {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return testkit.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body)}
}

// serveApp runs a net/http app on a listener, for what testkit's cannot do.
func serveApp(t *testing.T, network, address string, secure *tls.Config, handler http.HandlerFunc) (listening string) {
	t.Helper()
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

func TestEveryAttemptCarriesTheSendersBytes(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, func(call testkit.Call) testkit.Answer {
		if call.Header.Get("Doorstep-Origin") == "redrive" {
			return testkit.Answer{}
		}
		return testkit.Answer{Status: 500}
	}, evenPolicy(1, 0.05))

	const target = "/a//b%2Fc%7e;p?x=%2B&x=2&next=http://[::1/../#f"
	kept := []string{
		"x-lower: 1", "X-Twice: a", "user-agent: one", "X-Twice: b", "User-Agent: two", `Cookie: a="1";b`, "cookie: c=2",
		"X-Empty:", "X-Spaced: \t a  b ", "X-Bytes: \xff\xfe", "Authorization: Bearer secret",
	}
	removed := []string{
		"Connection: keep-alive, X-Hop", "x-hop: 1", "Keep-Alive: 5", "TE: trailers", "Upgrade: h2c", "Proxy-Authorization: x",
		"doorstep-verified: github", "Doorstep-Id: forged", "Doorstep_Origin: replay",
	}
	pushes := []struct{ method, contentType, body string }{
		{"POST", "application/json", "{ \"b\" :1.0,\r\n\t\"a\": \"\\u00e9\" }\n"},
		{"PUT", "application/x-www-form-urlencoded", "b=%7e+1&a=&b"},
		{"PATCH", "multipart/form-data; boundary=B", "before\r\n--B\r\ncontent-disposition: form-data; name=a\r\n\r\n1\r\n--B--\r\nafter"},
		{"POST", "application/octet-stream", strings.Repeat("\x00\xff\r\n\x80", 30_000)},
		{"POST", "text/plain", ""},
	}
	start := time.Now().Truncate(time.Millisecond)
	var ids []string
	for _, p := range pushes {
		headers := slices.Concat(removed, kept, []string{"content-type: " + p.contentType, "x-forwarded-for: 192.0.2.1"})
		ids = append(ids, s.PushRaw(rawPush(p.method+" "+target, p.body, headers...)).ID)
	}
	if letters := f.settled(); len(letters) != len(pushes) || !slices.IsSorted(ids) {
		t.Fatalf("%d dead letters of the ids %q", len(letters), ids)
	}
	if result := s.Run("dlq", "redrive"); result.Code != 0 {
		t.Fatalf("%+v", result)
	}

	calls := f.app.WaitCalls(3 * len(pushes))
	for i, p := range pushes {
		own := slices.DeleteFunc(slices.Clone(calls), func(c testkit.Call) bool { return c.ID() != ids[i] })
		receivedAt := own[0].Header.Get("Doorstep-Received-At")
		if at, err := time.Parse(time.RFC3339, receivedAt); err != nil || at.Before(start) || at.After(own[0].Start) {
			t.Errorf("received at %q", receivedAt)
		}
		at := "Doorstep-Received-At: " + receivedAt
		for n, added := range [][]string{
			{"Doorstep-Attempt: 1", at},
			{"Doorstep-Attempt: 2", "Doorstep-Last-Attempt: true", at},
			{"Doorstep-Attempt: 1", at, "Doorstep-Origin: redrive"},
		} {
			want := slices.Concat([]string{"Host: example.test"}, kept,
				[]string{"content-type: " + p.contentType, "x-forwarded-for: 192.0.2.1, 127.0.0.1", "Doorstep-Id: " + ids[i]},
				added, []string{fmt.Sprint("Content-Length: ", len(p.body))})
			if got := own[n]; got.Method != p.method || got.Target != target || string(got.Body) != p.body || !slices.Equal(got.Lines, want) {
				t.Errorf("%s, call %d: %s %s %.40q\n got %q\nwant %q", p.contentType, n+1, got.Method, got.Target, got.Body, got.Lines, want)
			}
		}
	}
}

// Buffers are pooled, and a push may outlive its answer. Each body here names
// itself, so one that is overwritten on any path shows.
func TestConcurrentPushesKeepTheirOwnBytes(t *testing.T) {
	t.Parallel()
	const senders, each = 8, 12
	bodyOf := func(n int) string { return strings.Repeat(fmt.Sprintf("%04d", n), []int{10, 5_000, 20_000}[n%3]) }
	for _, mode := range []string{"direct", "store"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f, s := patientSidecar(t, func(call testkit.Call) testkit.Answer {
				n, _ := strconv.Atoi(call.Target[1:])
				if string(call.Body) != bodyOf(n) || call.Header.Get("X-N") != call.Target {
					t.Errorf("%s came with %s and %.20q", call.Target, call.Header.Get("X-N"), call.Body)
				}
				return []testkit.Answer{{Body: call.Target}, {Status: 400, Delay: 60 * time.Millisecond}}[n%2]
			}, testkit.Settings{"MODE": mode, "ACK_DEADLINE": "30ms"})

			var wg sync.WaitGroup
			for sender := range senders {
				wg.Go(func() {
					for n := sender * each; n < (sender+1)*each; n++ {
						target := fmt.Sprint("/", n)
						reply, err := s.Send("POST", target, bodyOf(n), "X-N: "+target)
						if err != nil || reply.State == "" && reply.Body != target {
							t.Errorf("%s: %+v, %v", target, reply, err)
						}
					}
				})
			}
			wg.Wait()
			letters := f.settled()
			for _, letter := range letters {
				if n, _ := strconv.Atoi(letter.Values["uri"].(string)[1:]); letter.Values["body"] != bodyOf(n) {
					t.Errorf("the dead letter of %d holds %.20q", n, letter.Values["body"])
				}
			}
			if f.app.Count() != senders*each || len(letters) != senders*each/2 {
				t.Errorf("%d calls and %d dead letters of %d pushes", f.app.Count(), len(letters), senders*each)
			}
			s.WaitMetric(0, "doorstep_in_flight_bytes")
		})
	}
}

func TestAnAppMayCloseIdleConnections(t *testing.T) {
	t.Parallel()
	f, s := patientSidecar(t, nil, testkit.Settings{"POLICY": "none"})
	const idle, pushes = 20 * time.Millisecond, 60
	f.app.CloseIdleAfter(idle)
	for i := range pushes {
		wantAnswer(t, fmt.Sprint("push ", i), s.Push("/", "x"), 200, "")
		time.Sleep(idle + time.Duration(i-pushes/2)*100*time.Microsecond) // before, at and after the close
	}
	if f.app.Count() != pushes {
		t.Errorf("%d calls for %d pushes", f.app.Count(), pushes)
	}
}

func TestASpareAnswerAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	const success = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
	answered, spoken := make(gate), make(gate)
	f, s := patientSidecar(t, func(call testkit.Call) testkit.Answer {
		return testkit.Answer{Raw: func(conn net.Conn) {
			_, _ = io.WriteString(conn, success)
			answered.handler(t)(call)
			_, _ = io.WriteString(conn, success)
			close(spoken)
			_, _ = io.Copy(io.Discard, conn)
		}}
	})
	wantAnswer(t, "the first push", s.Push("/", "x"), 200, "")
	close(answered)
	testkit.Receive(t, "the spare answer", spoken)
	f.app.Handle(testkit.Status(400))
	wantAnswer(t, "the next", s.Push("/", "x"), 200, `"dead"`)
}

func TestUnusualButValidPushes(t *testing.T) {
	t.Parallel()
	big := "X-Big: " + strings.Repeat("b", 16<<10)
	f, s := patientSidecar(t, func(testkit.Call) testkit.Answer {
		return rawAnswer("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nConnection: close\r\n" + big + "\r\n\r\n")
	})
	const host, from = "Host: example.test", "X-Forwarded-For: 127.0.0.1"
	for i, c := range []struct {
		name, head, afterContinue, target, body string
		lines                                   []string
	}{
		{"16 KiB of headers", rawPush("POST /a//b%2Fc?x=%2B&x=2", "hi", big), "", "/a//b%2Fc?x=%2B&x=2", "hi", []string{host, big}},
		{"two slashes first", rawPush("POST //a/b", "hi"), "", "//a/b", "hi", []string{host}},
		{"an absolute target", rawPush("POST http://example.test/a?b", "hi"), "", "/a?b", "hi", []string{host}},
		{"no length", "POST / HTTP/1.1\r\n" + host + "\r\n\r\n", "", "/", "", []string{host}},
		{
			"chunks after 100 Continue", "POST / HTTP/1.1\r\n" + host + "\r\nexpect: 100-continue\r\nTransfer-Encoding: chunked\r\nTrailer: X-T\r\n\r\n",
			"1\r\nh\r\n1;x=y\r\ni\r\n0\r\nX-T: 1\r\n\r\n", "/", "hi", []string{host},
		},
	} {
		conn := dialSidecar(t, s, c.head)
		if c.afterContinue != "" {
			wantAnswer(t, c.name, nextAnswer(t, conn), 100, "")
			_, _ = io.WriteString(conn, c.afterContinue)
		}
		if reply := nextAnswer(t, conn); reply.Status != 200 || "X-Big: "+reply.Header.Get("X-Big") != big {
			t.Fatalf("%s: got %d %s", c.name, reply.Status, reply.Body)
		}
		calls, want := f.app.Calls(), slices.Concat(c.lines, []string{from, fmt.Sprint("Content-Length: ", len(c.body))})
		if got := calls[i]; len(calls) != i+1 || got.Target != c.target || string(got.Body) != c.body || !slices.Equal(sendersLines(got), want) {
			t.Errorf("%s: %s %.60q %q", c.name, got.Target, got.Lines, got.Body)
		}
	}

	wantAnswer(t, "HTTP/1.0", s.PushRaw("POST /old HTTP/1.0\r\nContent-Length: 0\r\n\r\n"), 200, "")
	if calls := f.app.Calls(); calls[len(calls)-1].Header.Get("Host") != f.app.Addr {
		t.Errorf("a push without Host came with %q", calls[len(calls)-1].Lines)
	}
}

func TestRouting(t *testing.T) {
	t.Parallel()
	f := newFleet(t, func(call testkit.Call) testkit.Answer {
		return testkit.Answer{Lines: []string{"X-Got: " + call.Method + " " + call.Target}, Body: "hi"}
	}, nil)
	s := f.start(testkit.Settings{
		"ACK_DEADLINE": "10s", "SUBSCRIPTIONS": "rest,hooks,deep,signed,idle",
		"SUB_REST_PATH": "/", "SUB_REST_APP_URL": f.app.URL + "/rest/",
		"SUB_HOOKS_PATH": "/hooks", "SUB_HOOKS_PASS_GET": "true",
		"SUB_DEEP_PATH": "/hooks/deep", "SUB_DEEP_APP_URL": f.app.URL + "/v2/in",
		"SUB_SIGNED_PATH": "/signed", "SUB_SIGNED_VERIFY": "github", "SUB_SIGNED_SECRET": "s",
		"SUB_IDLE_PATH": "none",
	})
	for _, c := range []struct {
		sent   string
		status int
		got    string
	}{
		{"POST /", 200, "POST /rest/"},
		{"PUT /hooksx?a", 200, "PUT /rest/hooksx?a"},
		{"PATCH /hooks?a", 200, "PATCH /hooks?a"},
		{"POST /hooks/deeper", 200, "POST /hooks/deeper"},
		{"POST /hooks/deep?a=/b", 200, "POST /v2/in?a=/b"},
		{"POST /hooks/deep/", 200, "POST /v2/in/"},
		{"POST /hooks/deep/a%2Fb", 200, "POST /v2/in/a%2Fb"},
		{"GET /hooks?challenge=1", 200, "GET /hooks?challenge=1"},
		{"HEAD /hooks", 200, "HEAD /hooks"},
		{"DELETE /hooks", 405, ""},
		{"GET /hooks/deep", 405, ""},
		{"POST /signed", 401, ""},
		{"POST /%73igned", 400, ""},
		{"POST //Signed/a", 400, ""},
	} {
		if reply := s.PushRaw(rawPush(c.sent, "")); reply.Status != c.status || reply.Header.Get("X-Got") != c.got {
			t.Errorf("%s: %d, and the app got %q; want %d and %q", c.sent, reply.Status, reply.Header.Get("X-Got"), c.status, c.got)
		}
	}
	s.WaitMetric(3, "doorstep_received_total", `subscription="deep"`, `result="delivered"`)
}

func TestAppsOnASocketAndUnderTLS(t *testing.T) {
	t.Parallel()
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.RequestURI, " ", len(body))
	}
	ca := testkit.NewCA(t)
	secure := func(ca *testkit.CA) string {
		return "https://" + serveApp(t, "tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{ca.Issue().Certificate}}, echo)
	}
	s := testkit.StartSidecar(t, testkit.Settings{
		"REDIS_URL": testkit.StartRedis(t).URL, "SERVICE": "a", "ACK_DEADLINE": "10s", "SUBSCRIPTIONS": "unix,tls,stranger",
		"SUB_UNIX_PATH": "/unix", "SUB_UNIX_APP_URL": "unix://" + serveApp(t, "unix", filepath.Join(testkit.TempDir(t), "app"), nil, echo),
		"SUB_TLS_PATH": "/tls", "SUB_TLS_APP_URL": secure(ca),
		"SUB_STRANGER_PATH": "/stranger", "SUB_STRANGER_APP_URL": secure(testkit.NewCA(t)),
	}, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+ca.File) })

	for _, target := range []string{"/unix/a?b", "/tls/a?b"} {
		for _, size := range []int{1, 1, 30 << 10, 2 << 20} {
			wantAnswer(t, target, s.Push(target, strings.Repeat("x", size)), 200, fmt.Sprint(target, " ", size))
		}
	}
	wantAnswer(t, "an app that is not trusted", s.Push("/stranger", "x"), 200, `"queued"`)
	if line := s.WaitLog("the app cannot be reached"); line["subscription"] != "stranger" || !strings.Contains(line["error"], "certificate") {
		t.Errorf("logged %v", line)
	}
}

func TestPushesOverTLSWithARenewedCertificate(t *testing.T) {
	t.Parallel()
	oldCA, newCA := testkit.NewCA(t), testkit.NewCA(t)
	served, renewed := oldCA.Issue(), newCA.Issue()
	f, s := patientSidecar(t, nil, testkit.Settings{"TLS_CERT_FILE": served.CertFile, "TLS_KEY_FILE": served.KeyFile, "MAX_BODY": "1KiB"})
	s.Transport.TLSClientConfig = &tls.Config{RootCAs: oldCA.Pool}
	wantAnswer(t, "a push", s.Push("/", "x", "X-Forwarded-Proto: http"), 200, "")
	wantAnswer(t, "one too large", s.Push("/", strings.Repeat("x", 100<<10)), 413, "MAX_BODY")
	if got := f.app.Calls()[0].Header; got.Get("X-Forwarded-For") != "127.0.0.1" || fmt.Sprint(got["X-Forwarded-Proto"]) != "[https]" {
		t.Errorf("the app got %v", got)
	}

	if err := errors.Join(os.Rename(renewed.CertFile, served.CertFile), os.Rename(renewed.KeyFile, served.KeyFile)); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the new certificate", func() bool {
		conn, err := tls.Dial("tcp", s.Addr, &tls.Config{RootCAs: newCA.Pool})
		return err == nil && conn.Close() == nil
	})
}
