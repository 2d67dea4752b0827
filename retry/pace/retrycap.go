package pace

import (
	"time"
)

const (
	// So many failed retries in a row are an app that fails everything. First attempts do not
	// count, since a burst of them can fail together at an app that takes each retry.
	manyFailures = 20
	// So many failures with Retry-After speak for the app, and not for a few messages.
	manyRetryAfters = 50

	retryInterval, politeInterval = 100 * time.Millisecond, time.Second
	// savedRetries keeps a small backlog on its timetable, immediate retries included.
	savedRetries, savedPoliteRetries = 100, 10
)

// A RetryCap has retries trickle to an app that fails everything, and never holds a
// first attempt back. Each success starts it afresh, as the zero RetryCap.
type RetryCap struct {
	failures, retryAfters int // since the last success
	trickle               trickle
}

// Failed notes an attempt that has failed in a way that is retried.
func (c *RetryCap) Failed(wasRetry, withRetryAfter bool) {
	if wasRetry {
		c.failures++
	}
	if withRetryAfter {
		c.retryAfters++
	}
}

// IsOn reports whether retries need a ration.
func (c *RetryCap) IsOn() bool { return c.failures >= manyFailures }

// IsPolite reports whether the app has asked for time so often that they go slower still.
func (c *RetryCap) IsPolite() bool { return c.IsOn() && c.retryAfters >= manyRetryAfters }

// Ration is for a cap that is on. So many caps, this one included, share the app's rate.
func (c *RetryCap) Ration(now time.Time, sharers int) Ration {
	if c.IsPolite() {
		return c.trickle.ration(now, c.interval(sharers), savedPoliteRetries)
	}
	return c.trickle.ration(now, c.interval(sharers), savedRetries/sharers+1)
}

// Spend counts a retry against the ration.
func (c *RetryCap) Spend(sharers int) { c.trickle.spend(c.interval(sharers)) }

func (c *RetryCap) interval(sharers int) time.Duration {
	if c.IsPolite() {
		return politeInterval * time.Duration(sharers)
	}
	return retryInterval * time.Duration(sharers)
}
