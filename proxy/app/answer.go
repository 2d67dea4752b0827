package app

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"doorstep/internal/budget"
	"doorstep/internal/message"
	"doorstep/internal/socket"
	"doorstep/retry"
)

const (
	maxInterim = 100      // 1xx answers before the real one
	maxRelayed = 1 << 20  // of a body, for the sender
	maxDrained = 64 << 10 // of one that nobody gets, for the sake of the connection
)

var errBadAnswer = errors.New("the app's answer is cut short, is not HTTP/1.1, or has over 32 KiB of headers")

// An Answer is what the app said to a call.
type Answer struct {
	// Account, unless nil, holds a large body for a sender who waits for it.
	Account *budget.Account
	// By is until when that sender waits for the body, if that is after the wait for the head.
	By time.Time

	Header fasthttp.ResponseHeader
	Body   []byte
	Whole  bool        // Body is all of it
	Memory budget.Hold // of a large Body; whoever set Account releases it

	small [4 << 10]byte
	// decoder undoes the body's framing. It has a head of its own, to which fasthttp
	// adds any trailers.
	decoder fasthttp.Response
}

// readHead skips interim answers. After a timeout it can be called again.
func (a *Answer) readHead(from *conn) error {
	for range maxInterim {
		_, err := from.reader.Peek(1) // fasthttp would report any error here as io.EOF
		if err != nil {
			return err
		}
		from.answered = true
		err = a.Header.Read(from.reader)
		if socket.IsTimeout(err) {
			return err
		}
		if err != nil {
			return errBadAnswer // fasthttp's error quotes the answer
		}
		if status := a.Header.StatusCode(); status/100 != 1 || status == fasthttp.StatusSwitchingProtocols {
			return nil
		}
	}
	return errBadAnswer
}

// readBody reads as much of the body as is of use and comes in time. It reports
// whether the connection can take another request.
func (a *Answer) readBody(from *conn, isHead bool, until time.Time) (keepAlive bool) {
	a.Memory.Release()
	status, length := a.Header.StatusCode(), a.Header.ContentLength()
	keepAlive = !a.Header.ConnectionClose() && status >= fasthttp.StatusOK
	a.Body, a.Whole = nil, true
	if length == 0 || isHead || status < fasthttp.StatusOK || status == fasthttp.StatusNoContent || status == fasthttp.StatusNotModified {
		return keepAlive
	}
	if length < 0 || length > from.reader.Buffered() {
		_ = from.SetReadDeadline(time.Now().Add(max(time.Until(until), time.Until(a.By), lastWord)))
	}

	a.decoder.Header.Reset()
	a.decoder.Header.SetContentLength(length)
	a.decoder.StreamBody = true
	defer a.decoder.CloseBodyStream() //nolint:errcheck // it only goes back to its pool
	err := a.decoder.ReadBody(from.reader, 0)
	if err == nil {
		err = a.fill(a.small[:0])
	}
	if err == nil && a.enlarge(length) {
		err = a.fill(append(a.Memory.Buffer(), a.Body...))
	}
	a.Whole = errors.Is(err, io.EOF)
	if err == nil && length <= maxDrained {
		_, err = io.CopyN(io.Discard, a.decoder.BodyStream(), maxDrained)
	}
	return keepAlive && errors.Is(err, io.EOF)
}

// fill reads on into a buffer, which becomes the body. It returns nil if that is
// full, and io.EOF at the body's end.
func (a *Answer) fill(buffer []byte) (err error) {
	for err == nil && len(buffer) < cap(buffer) {
		var n int
		n, err = a.decoder.BodyStream().Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
	}
	a.Body = buffer
	return err
}

// enlarge takes memory for a body of the given length, which is negative if unknown.
func (a *Answer) enlarge(length int) (ok bool) {
	if length < 0 {
		length = maxRelayed
	}
	if a.Account != nil && length <= maxRelayed {
		a.Memory, ok = a.Account.Take(int64(length) + 1) // the spare byte shows whether there is more
	}
	return ok
}

// explain adds what an answer that is no success says beside its status.
func (a *Answer) explain(result *retry.Result, call *Call) {
	result.Response = bytes.Clone(a.Body[:min(len(a.Body), message.MaxResponse)])
	for name, value := range a.Header.All() {
		switch {
		case message.SameName(name, fasthttp.HeaderRetryAfter):
			result.RetryAfter = parseRetryAfter(value, time.Now())
		case message.SameName(name, fasthttp.HeaderWWWAuthenticate):
			result.Challenged = result.Status == fasthttp.StatusUnauthorized && !call.hasCredentials
		case message.SameName(name, fasthttp.HeaderLocation) && result.Status/100 == 3:
			result.Err = explainRedirect(call.head, value)
		}
	}
}

// parseRetryAfter reads seconds or a date; anything else is no wait.
func parseRetryAfter(value []byte, now time.Time) time.Duration {
	const century = 100 * 365 * 24 * 60 * 60
	seconds, err := strconv.ParseUint(string(value), 10, 64)
	if err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, century)) * time.Second
	}
	date, err := http.ParseTime(string(value))
	if err != nil {
		return 0
	}
	return max(date.Sub(now), 0)
}
