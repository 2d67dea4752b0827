package dispatch

import (
	"sync"
	"sync/atomic"

	"doorstep/retry/pace"
)

// fewestFloors is how many subscriptions get their floor at once, whatever the limit.
// Were it all of them, fifty could bury a single worker.
const fewestFloors = 8

// A Capacity is what one app can take. The subscriptions that call it share it.
type Capacity struct {
	capped atomic.Int64 // subscriptions whose retries are capped, and which share one rate

	mu      sync.Mutex // guards the members too
	limit   *pace.Limit
	members []*slots
	inUse   int // slots of all members
	taken   int // those, and the reserved ones
	busy    int // members that have taken some
	waiting int // pushes and backlogs that wait for one
	turn    int // the member that hears first of the next free slot
}

// NewCapacity returns the capacity of an app of which nothing is known.
func NewCapacity() *Capacity { return &Capacity{limit: pace.NewLimit()} }

func (c *Capacity) join(member *slots) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.members = append(c.members, member)
}

// shareOf is how many slots a member may have: what the others leave, or else its
// floor. That is an equal part of the limit, so a hung handler cannot take it all.
func (c *Capacity) shareOf(member *slots) int {
	limit := c.limit.Size()
	left := limit - (c.taken - member.taken)
	if member.taken == 0 && c.busy >= max(limit, fewestFloors) {
		return max(left, 0)
	}
	return max(left, limit/len(c.members), 1)
}

// take counts slots that a member has taken or, if negative, given back.
func (c *Capacity) take(member *slots, count int) {
	if member.taken > 0 {
		c.busy--
	}
	member.taken += count
	c.taken += count
	if member.taken > 0 {
		c.busy++
	}
}

// offer tells those who wait that there may be a slot.
func (c *Capacity) offer() {
	if c.waiting == 0 {
		return
	}
	c.turn++
	for i := range c.members {
		c.members[(c.turn+i)%len(c.members)].offer()
	}
}
