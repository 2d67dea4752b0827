package app

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"slices"
	"sync"
	"time"

	"doorstep/internal/socket"
)

const (
	// maxIdle is shorter than the keep-alive of common servers, and frees those
	// that serve one connection at a time.
	maxIdle = time.Second
	// acceptTime is how long a new connection is left unanswered before room is made for it.
	acceptTime = 100 * time.Millisecond
	// wantedIdle is maxIdle while there is such a connection.
	wantedIdle = 5 * time.Millisecond
	// maxHead bounds the status line and headers of an answer.
	maxHead = 32 << 10
)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxHead) }}

// connect opens a connection. An error means that nothing was sent.
func (a *App) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	plain, err := a.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket.Fast(plain), raw: socket.Raw(plain), pool: &a.pool, openedAt: time.Now(), patience: acceptTime}
	c.onReadable = c.checkThenWrite
	if a.secure != nil {
		secure := tls.Client(c.Conn, a.secure)
		c.Conn, err = secure, secure.HandshakeContext(ctx)
	}
	if err := cmp.Or(err, context.Cause(a.calling)); err != nil {
		plain.Close()
		return nil, err
	}
	c.unwatch = context.AfterFunc(a.calling, func() { plain.Close() })
	c.reader, _ = readers.Get().(*bufio.Reader)
	c.reader.Reset(c.Conn)
	a.pool.addNew(c)
	return c, nil
}

// A pool holds the connections to an app. The slots bound their number.
type pool struct {
	mu      sync.Mutex
	idle    []*conn     // longest idle first
	unheard []*conn     // new ones that the app has yet to answer, oldest first
	reaper  *time.Timer // nil while none is idle
}

// get returns the connection that was used last, or nil if none is idle.
func (p *pool) get() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *pool) addNew(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unheard = append(p.unheard, c)
}

// forgetNew is for a connection that has been answered, or is being closed.
func (p *pool) forgetNew(c *conn) {
	if c.reused() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unheard = slices.DeleteFunc(p.unheard, func(other *conn) bool { return other == c })
}

// put keeps a connection whose answer has been read, last used at the given time.
//
// Some servers give a connection a worker until it closes. One in their listen queue
// would then time out while the others lie idle, or are used again and again. So when
// a new connection is left waiting, one that does either is closed.
//
// It reports whether the call may have jumped that queue.
func (p *pool) put(c *conn, used time.Time) (jumped bool) {
	wasReused := c.reused()
	p.forgetNew(c)
	c.idleFrom, c.sent, c.answered = used, false, false
	p.mu.Lock()
	defer p.mu.Unlock()
	jumped = wasReused && slices.ContainsFunc(p.unheard, func(other *conn) bool {
		return other.patience == acceptTime && other.openedAt.Before(used)
	})
	switch waiting := p.leftWaiting(); {
	case waiting == nil:
	case waiting.openedAt.Before(used):
		waiting.replace(c)
		return jumped
	default:
		time.AfterFunc(wantedIdle, func() { p.replaceIfIdle(c) })
	}
	p.idle = append(p.idle, c)
	if p.reaper == nil {
		p.reaper = time.AfterFunc(maxIdle/2, p.reap)
	}
	return jumped
}

// leftWaiting returns the oldest new connection whose patience has run out, or nil.
func (p *pool) leftWaiting() *conn {
	for _, c := range p.unheard {
		if time.Since(c.openedAt) > c.patience {
			return c
		}
	}
	return nil
}

// replace closes another connection to make room for c. If c is only waiting for a
// slow answer, that does not help, so it waits twice as long before the next.
func (c *conn) replace(other *conn) {
	c.patience = 2 * time.Since(c.openedAt)
	go other.discard()
}

func (p *pool) replaceIfIdle(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i, waiting := slices.Index(p.idle, c), p.leftWaiting(); i >= 0 && waiting != nil {
		p.idle = slices.Delete(p.idle, i, i+1)
		waiting.replace(c)
	}
}

// reap closes the connections that have been idle too long.
func (p *pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleFrom) >= maxIdle {
		go p.idle[0].discard()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	p.reaper = nil
	if len(p.idle) > 0 {
		p.reaper = time.AfterFunc(maxIdle/2, p.reap)
	}
}

// discard closes a connection.
func (c *conn) discard() {
	c.pool.forgetNew(c)
	c.unwatch()
	c.Close()
	c.reader.Reset(nil)
	readers.Put(c.reader)
}
