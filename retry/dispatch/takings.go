package dispatch

import (
	"sync"
	"sync/atomic"

	"doorstep/internal/message"
)

// Takings tell senders who wait for Redis's disk that the app has taken their
// messages, which makes those just as safe. The zero Takings is ready for use.
type Takings struct {
	watched atomic.Int64
	mu      sync.Mutex
	taken   map[message.ID]chan struct{}
}

// Watch returns a channel that is closed if this sidecar's app takes the message.
// Follow it with [Takings.Forget].
func (t *Takings) Watch(id message.ID) <-chan struct{} {
	t.watched.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken == nil {
		t.taken = map[message.ID]chan struct{}{}
	}
	t.taken[id] = make(chan struct{})
	return t.taken[id]
}

// Forget undoes [Takings.Watch].
func (t *Takings) Forget(id message.ID) {
	t.watched.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.taken, id)
}

func (t *Takings) announce(id message.ID) {
	if t.watched.Load() == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if taken := t.taken[id]; taken != nil {
		close(taken)
		delete(t.taken, id)
	}
}
