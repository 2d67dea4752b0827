package content

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"io"
	"time"

	"doorstep/internal/budget"
	"doorstep/internal/message"
)

const (
	// maxInflated bounds the copy through which a compressed body is read.
	maxInflated = 8 << 20
	// memoryPatience is how long that copy waits for others to be done with theirs.
	memoryPatience = 3 * time.Second
)

// inflate returns the body without its Content-Encoding, or nothing if that is
// damaged or holds more than maxInflated.
//
// It guesses the size, and starts again with more if that was too little. A copy
// that grew in place could wait for memory that other half-grown ones hold.
func (c *Content) inflate(ctx context.Context, memory *budget.Account) ([]byte, error) {
	encoding := c.m.Header.Get("Content-Encoding")
	isGzip := message.SameName(encoding, "gzip") || message.SameName(encoding, "x-gzip")
	if !isGzip && !message.SameName(encoding, "deflate") {
		return c.m.Body, nil
	}
	for guess := 16 * int64(len(c.m.Body)+1); ; guess *= 16 {
		size := min(guess, maxInflated) + 1 // the spare byte shows that there is more
		var err error
		c.inflated, err = awaitCopy(ctx, memory, size)
		if err != nil {
			return nil, err
		}
		body, err := decompress(c.inflated.Buffer()[:size], c.m.Body, isGzip)
		if err == nil {
			return body, nil
		}
		c.inflated.Release()
		switch {
		case !errors.Is(err, io.ErrShortBuffer):
			c.illegible = "the body's compression is damaged"
			return nil, nil
		case guess >= maxInflated:
			c.illegible = "the body inflates to over 8 MiB"
			return nil, nil
		}
	}
}

func awaitCopy(ctx context.Context, memory *budget.Account, size int64) (budget.Hold, error) {
	if hold, fits := memory.Take(size); fits {
		return hold, nil
	}
	ctx, cancel := context.WithTimeout(ctx, memoryPatience)
	defer cancel()
	return memory.Await(ctx, size, size)
}

// decompress fails with [io.ErrShortBuffer] if the result fills the buffer.
func decompress(buffer, compressed []byte, isGzip bool) ([]byte, error) {
	var r io.Reader
	var err error
	if isGzip {
		r, err = gzip.NewReader(bytes.NewReader(compressed))
	} else {
		r, err = zlib.NewReader(bytes.NewReader(compressed))
	}
	filled := 0
	for err == nil && filled < len(buffer) {
		var n int
		n, err = r.Read(buffer[filled:])
		filled += n
	}
	switch {
	case filled == len(buffer):
		return nil, io.ErrShortBuffer
	case errors.Is(err, io.EOF):
		return buffer[:filled], nil
	default:
		return nil, err
	}
}
