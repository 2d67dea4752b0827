// Package bubble has an app and a queue that live in memory, for tests that run on
// the controlled time of testing/synctest.
package bubble

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"doorstep/internal/logs"
	"doorstep/internal/metrics"
	"doorstep/internal/wait"
	"doorstep/proxy/app"
)

// A Call is one request, as it reached the app.
type Call struct {
	At           time.Duration // since the app started
	Target, Body string
	Header       http.Header
	Overlaps     int // calls that were under way when it came
}

// An Answer is what the app does about a call. The zero value is an empty 200.
type Answer struct {
	Delay  time.Duration
	Status int
	Lines  string // of the header, each with its CRLF
}

// An App is a server at the far end of pipes.
type App struct {
	*app.App
	started time.Time
	ctx     context.Context

	mu       sync.Mutex
	handler  func(Call) Answer
	down     bool
	conns    []net.Conn
	calls    []Call
	underWay int
}

// NewApp returns an app that lasts until the test ends.
func NewApp(t *testing.T, handler func(Call) Answer) *App {
	a := &App{handler: handler, started: time.Now(), ctx: t.Context()}
	a.App = app.New(app.Address{}, logs.NewPanics(new(metrics.Counter), zerolog.Nop()))
	a.Dial = a.dial
	t.Cleanup(func() {
		a.Crash()
		time.Sleep(time.Hour) // for the pool's timers
	})
	return a
}

// ClientWith returns a subscription's way to the app.
func (a *App) ClientWith(timeout time.Duration) *app.Client {
	return a.Client(app.Options{URL: &url.URL{Scheme: "http", Host: "app"}, Prefix: "/", Timeout: timeout})
}

// Calls returns the calls so far, in order of arrival.
func (a *App) Calls() []Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.calls)
}

// Crash closes every connection, and refuses new ones until Restart.
func (a *App) Crash() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, conn := range a.conns {
		conn.Close()
	}
	a.down, a.conns, a.underWay = true, nil, 0
}

// Restart undoes Crash.
func (a *App) Restart() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.down = false
}

func (a *App) dial(context.Context) (net.Conn, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.down {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	a.conns = append(a.conns, far)
	go a.serve(far)
	return near, nil
}

func (a *App) serve(conn net.Conn) {
	defer conn.Close()
	for requests := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		body, _ := io.ReadAll(request.Body)
		a.mu.Lock()
		call := Call{
			At:       time.Since(a.started),
			Target:   request.RequestURI,
			Body:     string(body),
			Header:   request.Header,
			Overlaps: a.underWay,
		}
		a.calls = append(a.calls, call)
		a.underWay++
		a.mu.Unlock()

		answer := a.handler(call)
		wait.Sleep(a.ctx, answer.Delay)
		a.mu.Lock()
		if slices.Contains(a.conns, conn) {
			a.underWay--
		}
		a.mu.Unlock()
		fmt.Fprintf(conn, "HTTP/1.1 %d X\r\n%sContent-Length: 0\r\n\r\n", max(answer.Status, http.StatusOK), answer.Lines)
	}
}
