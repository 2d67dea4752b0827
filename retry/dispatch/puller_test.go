package dispatch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/testkit/bubble"
)

// receive makes a long poll of 20 s, and returns how many messages came and when.
func receive(t *testing.T, p *Puller, gone bool) (int, time.Duration) {
	start := time.Now()
	patience, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	leases, err := p.Receive(patience, Receiver{Count: 10, Gone: func() bool { return gone }})
	if err != nil {
		t.Error(err)
	}
	return len(leases), time.Since(start)
}

func TestALongPollEndsWithTheFirstMessageOrItsPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := bubble.NewQueue()
		p := NewPuller(optionsFor(t, "http", queue), 3)
		time.AfterFunc(5*time.Second, func() { queue.Add(message.Progress{}, "m") })
		if n, took := receive(t, p, false); n != 1 || took != 5*time.Second {
			t.Errorf("%d messages after %s", n, took)
		}
		queue.Add(message.Progress{}, "after the drain")
		p.Drain()
		if n, took := receive(t, p, false); n != 0 || took != 20*time.Second {
			t.Errorf("once drained, %d messages after %s", n, took)
		}
	})
}

func TestAReceiverThatHasGoneCostsNoReceive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := bubble.NewQueue()
		queue.Add(message.Progress{Counted: 2}, "last chance")
		n, _ := receive(t, NewPuller(optionsFor(t, "http", queue), 3), true)
		if s := queue.State(); n != 0 || len(s.Waiting) != 1 || s.Waiting[0].Counted != 2 {
			t.Errorf("%d received; %+v", n, s)
		}
	})
}
