// Package retry decides when a message is tried and what becomes of it. All of it
// is pure: package dispatch applies it, to new pushes and stored messages alike.
package retry

import (
	"fmt"
	"time"

	"doorstep/internal/message"
)

// Rules are the settings that decide what becomes of a message.
type Rules struct {
	Policy        Policy
	RetryStatuses Statuses
	PassStatuses  Statuses // go back to a sender who waits, in place of a verdict
	Jitter        float64
	MaxRetryAfter time.Duration
	MaxAge        time.Duration // 0 for no limit
	HoldWhenDown  bool
}

// Strikes single out a message that takes the app, or the sidecar, down. Each
// crash that it is caught in is one, and an answer or a timeout clears them all.
const (
	SuspectStrikes = 2                  // from here on it is tried alone
	PoisonStrikes  = SuspectStrikes + 3 // three crashes alone
)

// unverifiableDelay is the wait for a certificate server to come back.
const unverifiableDelay = 5 * time.Second

// A Case is everything that a verdict depends on, beside the [Rules].
type Case struct {
	Result   Result
	Progress message.Progress // before the attempt
	Age      time.Duration    // since the push, redrive or replay
	Alone    bool             // no other attempt of the subscription overlapped this one
	Stopping bool             // this sidecar is draining or stopping, and so, probably, is its app
	Chance   float64          // uniform in [0, 1), for the jitter
}

// Judge gives the verdict on an attempt.
func (r *Rules) Judge(c *Case) message.Verdict {
	result, next := &c.Result, c.Progress
	switch {
	case result.Succeeded():
		return message.Verdict{Fate: message.Delivered}
	case result.Outcome == Unverified:
		return dead(message.Permanent, next, result)
	case result.Outcome == Unverifiable:
		return r.again(c, next, unverifiableDelay)
	case result.Outcome == Unreachable && (r.HoldWhenDown || c.Stopping),
		(result.Outcome == Broken || result.Outcome == Crashed) && c.Stopping:
		return r.again(c, next, 0)
	}

	next.Status, next.Strikes = result.Status, 0
	if r.Policy.Lambda && result.Throttled() {
		next.Excused++
		return r.again(c, next, r.wait(c, r.Policy.ThrottleDelay(next.Excused)))
	}
	next.Counted++
	delay := r.Policy.Delay(next.Counted)
	if result.Outcome == Crashed {
		next.Strikes = c.strikesAfterCrash()
		delay = max(delay, r.Policy.FirstWait())
	}
	switch {
	case result.Outcome == Answered && !r.Policy.Lambda && !r.RetryStatuses.Has(result.Status):
		return dead(message.Permanent, next, result)
	case next.Strikes >= PoisonStrikes:
		return dead(message.Poison, next, result)
	case next.Counted <= r.Policy.Retries():
		return r.again(c, next, r.wait(c, delay))
	case result.Outcome == Crashed || c.Stopping:
		// A deploy, or another message's crash, must not cost this one its last attempt.
		next.Counted--
		return r.again(c, next, 0)
	default:
		return dead(message.Exhausted, next, result)
	}
}

// strikesAfterCrash makes no suspect for a first crash. Any restart catches all
// that is in flight, and trying each of those alone would stall the subscription.
func (c *Case) strikesAfterCrash() int {
	if c.Alone && c.Progress.Strikes > 0 {
		return max(c.Progress.Strikes, SuspectStrikes) + 1
	}
	return c.Progress.Strikes + 1
}

// wait applies jitter to a delay of the policy's, and then Retry-After.
func (r *Rules) wait(c *Case, delay time.Duration) time.Duration {
	const longest = 100 * 365 * 24 * time.Hour // so that jitter cannot overflow
	jittered := time.Duration(float64(min(delay, longest)) * (1 + r.Jitter*(2*c.Chance-1)))
	return max(jittered, min(c.Result.RetryAfter, r.MaxRetryAfter))
}

// again has the message fall due after delay, or when it expires.
func (r *Rules) again(c *Case, next message.Progress, delay time.Duration) message.Verdict {
	if r.MaxAge > 0 {
		if c.Age >= r.MaxAge {
			return dead(message.Expired, next, &c.Result)
		}
		delay = min(delay, r.MaxAge-c.Age)
	}
	return message.Verdict{Fate: message.Queued, Delay: delay, Progress: next}
}

func dead(reason message.Reason, p message.Progress, result *Result) message.Verdict {
	return message.Failure{
		Reason: reason, Status: p.Status, Attempts: p.Attempts(), Error: result.Describe(), Response: result.Response,
	}.Verdict()
}

// Bounds are what a waiting message must be within to be worth an attempt. It can
// pass them without any verdict: by waiting, or by leases that lapse. A bound of
// 0 is none.
type Bounds struct {
	MaxAge      time.Duration
	MaxReceives int
	MaxStrikes  int
}

// Untried gives the verdict on a message that gets no attempt now: it waits on as
// it was, unless it is out of bounds. It is spent if the lease that has just lapsed
// was given as its last.
func (b Bounds) Untried(p message.Progress, age time.Duration, spent bool) message.Verdict {
	failure := message.Failure{Status: p.Status, Attempts: p.Attempts()}
	switch {
	case b.MaxAge > 0 && age >= b.MaxAge:
		failure.Reason, failure.Error = message.Expired, fmt.Sprintf("it waited longer than %s", b.MaxAge)
	case b.MaxStrikes > 0 && p.Strikes >= b.MaxStrikes:
		failure.Reason, failure.Error = message.Poison, "the sidecar or the app died at each attempt, also when it was tried alone"
	case spent && b.MaxReceives > 0 && p.Counted >= b.MaxReceives:
		failure.Reason, failure.Error = message.Exhausted, "the lease of its last attempt ran out"
	default:
		return message.Verdict{Fate: message.Queued, Progress: p}
	}
	return failure.Verdict()
}
