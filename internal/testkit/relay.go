package testkit

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Relay is a stretch of network, in front of a TCP server, that a test can break.
type Relay struct {
	Addr string // where clients connect: for Redis, "redis://" + Addr

	server     *server
	target     string
	rewrite    atomic.Pointer[strings.Replacer] // applied to replies, if set
	hole       atomic.Pointer[chan struct{}]
	delay      atomic.Int64
	roundTrips atomic.Int64
	trap       atomic.Pointer[trap]
}

// A trap waits for the request whose reply is to be dropped.
type trap struct {
	text   []byte
	sprung chan struct{}
}

// StartRelay starts a relay to target, a host:port.
func StartRelay(tb testing.TB, target string) *Relay {
	tb.Helper()
	r := &Relay{target: target}
	r.server = newServer(tb, r.carry)
	r.Addr = r.server.addr
	r.server.listen()
	tb.Cleanup(func() {
		r.Refuse()
		r.server.active.Wait()
	})
	return r
}

// Refuse closes every connection and refuses new ones, until Heal.
func (r *Relay) Refuse() {
	r.server.leave(hangUp)
	r.closeHole()
}

// BlackHole lets nothing through and closes nothing, until Heal. As on a real
// network, what was sent meanwhile on an older connection arrives after that.
// A connection made meanwhile never reaches the server.
func (r *Relay) BlackHole() {
	hole := make(chan struct{})
	r.hole.CompareAndSwap(nil, &hole)
}

// Heal undoes Refuse, BlackHole and Delay.
func (r *Relay) Heal() {
	r.server.tb.Helper()
	r.Delay(0)
	r.closeHole()
	r.server.listen()
}

// Delay holds each request back for d.
func (r *Relay) Delay(d time.Duration) { r.delay.Store(int64(d)) }

// Rewrite replaces each old text in replies by its new one, which must be as long.
func (r *Relay) Rewrite(oldAndNew ...string) { r.rewrite.Store(strings.NewReplacer(oldAndNew...)) }

// RoundTrips counts the times that a client began to send: on a new connection,
// or after a reply. A pipeline is one, unless it is answered while still being sent.
func (r *Relay) RoundTrips() int { return int(r.roundTrips.Load()) }

// DropReply lets the next request that contains text reach the server, discards
// the reply and closes that connection. Then it closes the returned channel.
func (r *Relay) DropReply(text string) <-chan struct{} {
	t := &trap{text: []byte(text), sprung: make(chan struct{})}
	r.trap.Store(t)
	return t.sprung
}

func (r *Relay) closeHole() {
	if hole := r.hole.Swap(nil); hole != nil {
		close(*hole)
	}
}

// stall waits for a black hole to end, and reports whether there was one.
func (r *Relay) stall() bool {
	hole := r.hole.Load()
	if hole != nil {
		<-*hole
	}
	return hole != nil
}

// A link is one relayed connection.
type link struct {
	*Relay

	client, upstream net.Conn
	asking           atomic.Bool // the client has sent since the last reply
	caught           atomic.Pointer[trap]
}

func (r *Relay) carry(client net.Conn) {
	if r.stall() {
		return
	}
	upstream, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	l := &link{Relay: r, client: client, upstream: upstream}
	var both sync.WaitGroup
	both.Go(func() {
		l.carryRequests()
		hangUp(upstream)
	})
	l.carryReplies()
	hangUp(client)
	both.Wait()
	if t := l.caught.Load(); t != nil {
		close(t.sprung)
	}
}

func (l *link) carryRequests() {
	buf := make([]byte, 64<<10)
	var recent []byte // a trap's text may straddle two reads
	for {
		n, err := l.client.Read(buf)
		if err == nil && !l.asking.Swap(true) {
			l.roundTrips.Add(1)
			time.Sleep(time.Duration(l.delay.Load()))
		}
		l.stall()
		if err != nil {
			return
		}
		if t := l.trap.Load(); t != nil {
			recent = append(recent[max(0, len(recent)-len(t.text)):], buf[:n]...)
			if bytes.Contains(recent, t.text) && l.trap.CompareAndSwap(t, nil) {
				l.caught.Store(t)
			}
		}
		if _, err := l.upstream.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (l *link) carryReplies() {
	buf := make([]byte, 64<<10)
	for {
		n, err := l.upstream.Read(buf)
		l.stall()
		if err != nil {
			return
		}
		if l.caught.Load() != nil {
			// The server may be answering the start of a pipeline: let the rest reach it.
			_ = l.upstream.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
			_, _ = io.Copy(io.Discard, l.upstream)
			return
		}
		reply := buf[:n]
		if rewrite := l.rewrite.Load(); rewrite != nil {
			reply = []byte(rewrite.Replace(string(reply)))
		}
		l.asking.Store(false)
		if _, err := l.client.Write(reply); err != nil {
			return
		}
	}
}
