package app

import (
	"bufio"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"doorstep/internal/socket"
)

// resetDelay is how long after the end of a stream its reset may still arrive.
const resetDelay = 5 * time.Millisecond

// A conn is a connection to the app. Errors of setting its deadlines are dropped:
// on a closed connection the read or write fails too.
type conn struct {
	net.Conn
	raw     syscall.RawConn // beneath any TLS; nil if there is no socket
	reader  *bufio.Reader
	unwatch func() bool // keeps Abort from closing it

	pool     *pool
	openedAt time.Time
	patience time.Duration // from then, for its first answer; the pool guards it

	idleFrom time.Time // zero unless it is being used again
	sent     bool      // the current request has been written, or that has failed
	writeErr error     // if it has failed
	answered bool      // some of the answer to it has come

	// These are here so that send allocates nothing.
	onReadable   func(fd uintptr) bool
	parts        [2][]byte
	awaitsAnswer bool
}

func (c *conn) reused() bool { return !c.idleFrom.IsZero() }

// send writes a request. It leaves c.sent false if c has been idle and is stale:
// the app has closed it, or has sent bytes that answer no request.
//
// Unless answerBy is zero, send then waits until that time for the answer to begin.
// That makes the check for staleness free: it takes the place of the futile read
// that Go makes before it waits.
func (c *conn) send(head, body []byte, deadline, answerBy time.Time) {
	c.parts, c.awaitsAnswer = [2][]byte{head, body}, !answerBy.IsZero()
	_ = c.SetWriteDeadline(deadline)
	if c.reused() && c.raw != nil {
		_ = c.SetReadDeadline(answerBy)
		_ = c.raw.Read(c.onReadable) // an error of the wait comes again when the answer is read
	} else {
		c.write()
	}
	c.parts = [2][]byte{}
}

// checkThenWrite is called at once, and again when there is something to read.
func (c *conn) checkThenWrite(fd uintptr) (done bool) {
	if c.sent {
		return true
	}
	readable, closed := socket.Peek(fd)
	if readable || closed {
		return true
	}
	c.write()
	return c.writeErr != nil || !c.awaitsAnswer
}

func (c *conn) write() {
	c.sent = true
	for _, part := range c.parts {
		if len(part) > 0 && c.writeErr == nil {
			_, c.writeErr = c.Write(part)
		}
	}
}

// closedUnread reports whether err means that the app closed a reused connection
// without reading the request. The kernel shows that by a reset: in place of the
// end of the stream if the request came first, and after it if the close did.
func (c *conn) closedUnread(err error) bool {
	if !c.reused() || c.answered || c.raw == nil {
		return false
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		time.Sleep(resetDelay)
		_ = c.raw.Control(func(fd uintptr) { // failing that, there is no reset
			code, _ := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
			err = syscall.Errno(code)
		})
	}
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
