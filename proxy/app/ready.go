package app

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"doorstep/internal/wait"
)

// These are how often a ready app, and an unready one, is asked.
const readyInterval, unreadyInterval = time.Second, 250 * time.Millisecond

// A Readiness follows what an app answers at APP_READY_PATH.
type Readiness struct {
	client *Client
	target string
	last   atomic.Pointer[readyCheck]
}

type readyCheck struct {
	began   time.Time
	problem error
}

// Readiness returns the readiness at a target, which [App.Run] keeps up to date. Call
// it before that. Subscriptions that name the same target share one.
func (c *Client) Readiness(target string) *Readiness {
	for _, r := range c.readinesses {
		if r.target == target && r.client.host == c.host {
			return r
		}
	}
	r := &Readiness{client: c, target: target}
	r.last.Store(&readyCheck{})
	c.readinesses = append(c.readinesses, r)
	return r
}

// Ready reports whether the app's last answer was 2xx, and it has not restarted since.
func (r *Readiness) Ready() bool {
	last := r.last.Load()
	return last.problem == nil && last.began.After(r.client.BackAt()) && !r.client.Down()
}

// Problem is what was wrong with the last answer, if the app has given one since it started.
func (r *Readiness) Problem() error {
	if last := r.last.Load(); last.began.After(r.client.BackAt()) {
		return last.problem
	}
	return nil
}

// Check asks the app once.
func (r *Readiness) Check() error {
	call := r.client.newCall()
	defer call.Close()
	call.head = fmt.Appendf(call.head, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: doorstep\r\n\r\n", r.target, r.client.host)
	result, _ := call.Wait(call.Deadline(), nil)
	if result.Succeeded() {
		return nil
	}
	return errors.New("APP_READY_PATH: " + result.Describe())
}

// run checks until ctx ends. Nobody waits for it, since a last check may take long and
// is of no use.
func (r *Readiness) run(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		if !r.client.Down() && (!r.Ready() || began.Sub(r.last.Load().began) >= readyInterval) {
			r.last.Store(&readyCheck{began, r.Check()})
		}
		wait.Sleep(ctx, unreadyInterval)
	}
}
