package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// A trial is one run of one work by one contender. It has a folder, a store,
// an app and a ledger of its own, and takes them all away when it ends.
type trial struct {
	options
	work      work
	contender *contender
	figures   figures

	dir        string
	cancel     context.CancelCauseFunc // ends every process and connection
	closeAtEnd func(io.Closer) (forget func() bool)
	cleanups   []func()

	ledger     *ledger
	app        *app
	appAddress string
	requests   []request
	dial       func(ctx context.Context, network, address string) (net.Conn, error)
	pushers    []*pusher

	stores       []*process
	storeAddress string
	redis        *redis.Client // the store, or its first primary, if that is Redis
	sidecars     []*process
	fronts       []string // where the sidecars take pushes
	admin, sqs   string   // the last Doorstep's other listeners
	settings     []string // Doorstep's, without their prefix
}

// topRate, in messages a second, sizes the ledger of a timed work.
const topRate = 500_000

var errTooSlow = errors.New("the trial ran out of time")

func runTrial(ctx context.Context, o options, w work, c *contender) (figures, error) {
	t := &trial{options: o, work: w, contender: c, figures: figures{}, dial: new(net.Dialer).DialContext}
	if c == baseline {
		t.doorstep = o.against
	}
	t.set(w.settings...)
	t.ledger = newLedger(cmp.Or(w.count, int(topRate*o.duration.Seconds())))

	// Only a contender that hangs meets this limit: it allows a millisecond a message.
	ctx, stop := context.WithTimeoutCause(ctx, time.Minute+20*o.duration+time.Duration(w.count)*time.Millisecond, errTooSlow)
	defer stop()
	ctx, t.cancel = context.WithCancelCause(ctx)
	t.closeAtEnd = func(c io.Closer) func() bool { return context.AfterFunc(ctx, func() { c.Close() }) }
	defer t.close()

	err := t.prepare(ctx)
	if err == nil {
		err = w.measure(ctx, t)
	}
	if cause := context.Cause(ctx); cause != nil {
		return nil, cause // any other error followed from it
	}
	return t.figures, err
}

// prepare starts everything but the sidecars.
func (t *trial) prepare(ctx context.Context) (err error) {
	if t.dir, err = os.MkdirTemp("", "doorstep-bench-"); err != nil {
		return err
	}
	t.onClose(func() {
		if err := os.RemoveAll(t.dir); err != nil {
			progress.Print(err)
		}
	})
	if t.requests, err = t.work.sender(t); err != nil {
		return err
	}
	listener, err := listen(ctx)
	if err != nil {
		return err
	}
	t.closeAtEnd(listener)
	t.appAddress = listener.Addr().String()
	t.app = &app{ledger: t.ledger, bodySize: t.requests[0].bodySize}
	if shape := t.work.shape; shape != nil {
		t.app.small = &smallApp{shape: shape, backlog: t.work.count, busy: make(chan struct{}, shape.workers)}
	}
	t.app.mood.Store(int32(t.work.mood))
	go t.app.serve(listener)
	if t.contender.startStore == nil {
		return nil
	}
	return t.contender.startStore(ctx, t)
}

// A duty says whether sidecars deliver what they accept.
type duty bool

const (
	delivering duty = false
	ingestOnly duty = true
)

func (t *trial) startSidecars(ctx context.Context, d duty) (err error) {
	if t.fronts, err = freeAddresses(ctx, t.work.sidecars); err != nil {
		return err
	}
	for _, front := range t.fronts {
		sidecar, err := t.contender.start(ctx, t, front, d)
		if err != nil {
			return err
		}
		t.sidecars = append(t.sidecars, sidecar)
	}
	return nil
}

func (t *trial) stopSidecars() (err error) {
	for _, sidecar := range t.sidecars {
		err = errors.Join(err, sidecar.stop())
	}
	t.sidecars = nil
	return err
}

func (t *trial) set(settings ...string)  { t.settings = append(t.settings, settings...) }
func (t *trial) path(name string) string { return filepath.Join(t.dir, name) }
func (t *trial) onClose(cleanup func())  { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) close() {
	t.cancel(nil)
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
