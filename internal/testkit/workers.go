package testkit

import "time"

// Workers are those of a small app. Calls wait their turn for one, and are worked on
// even if their caller has given up.
type Workers chan struct{}

// NewWorkers returns so many idle workers.
func NewWorkers(count int) Workers { return make(Workers, count) }

// Work returns when a worker has spent so long on a call.
func (w Workers) Work(cost time.Duration) {
	w <- struct{}{}
	time.Sleep(cost)
	<-w
}
