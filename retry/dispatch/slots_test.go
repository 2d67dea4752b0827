package dispatch

import (
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"doorstep/internal/logs"
	"doorstep/proxy/app"
	"doorstep/retry"
)

// eightSlots returns the slots of an app that has just taken a message.
func eightSlots() *slots {
	client := app.New(app.Address{}, logs.Panics{}).Client(app.Options{URL: new(url.URL), Timeout: timeout})
	s := newSlots(Destination{Client: client, Capacity: NewCapacity(), Concurrency: 8}, false)
	s.release(s.takeBeyondLimit(), success)
	return s
}

var success = &retry.Result{Outcome: retry.Answered, Status: 200, Took: time.Millisecond}

func fillWithPushes(s *slots) (taken int) {
	for s.takeForPush(time.Now()).kind != noSlot {
		taken++
	}
	return taken
}

// takeForBacklog waits for one claim's worth of slots, and uses them all.
func takeForBacklog(t *testing.T, s *slots) int {
	count := s.reserve(t.Context(), 100)
	for range count {
		s.takeReserved()
	}
	return count
}

func TestPushesLeaveAWaitingBacklogAQuarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := eightSlots()
		if n := fillWithPushes(s); n != 8 {
			t.Fatalf("with no backlog, pushes got %d slots of 8", n)
		}
		go func() {
			for takeForBacklog(t, s) > 0 {
				continue
			}
		}()
		for range 20 {
			time.Sleep(2 * gatherTime)
			s.release(slot{kind: pushSlot}, success)
			fillWithPushes(s)
		}
		synctest.Wait()
		s.lock()
		defer s.unlock()
		if s.used[backlogSlot] < 2 || s.used[pushSlot] < 2 {
			t.Errorf("slots in use: %v", s.used)
		}
	})
}

func TestTheBacklogLeavesArrivingPushesAQuarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, start := eightSlots(), time.Now()
		s.release(s.takeForPush(start), success)
		if busy, later := takeForBacklog(t, s), takeForBacklog(t, s); busy != 6 || later != 2 || time.Since(start).Truncate(time.Second) != time.Second {
			t.Errorf("the backlog got %d slots at once, and %d more %s after the last push", busy, later, time.Since(start))
		}
	})
}

func TestASlowClaimDoesNotKeepSlotsFromPushes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := eightSlots()
		s.reserve(t.Context(), 100)
		atOnce := fillWithPushes(s)
		time.Sleep(reservePatience)
		if later := fillWithPushes(s); atOnce != 2 || later != 6 || s.takeReserved().kind != noSlot {
			t.Errorf("pushes got %d slots at once and %d later; in use: %v", atOnce, later, s.used)
		}
	})
}

func TestASuspectIsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := eightSlots()
		push, taken := s.takeForPush(time.Now()), make(chan slot, 1)
		go func() { taken <- s.takeAlone(t.Context(), func() bool { return false }) }()
		synctest.Wait()
		if len(taken) > 0 || fillWithPushes(s) > 0 {
			t.Fatal("the suspect did not wait, or pushes went past it")
		}
		s.release(push, success)
		alone := <-taken
		if fillWithPushes(s) > 0 || !s.wasAlone(alone) {
			t.Fatal("the suspect's slot is not the only one")
		}
		s.release(alone, success)
		if fillWithPushes(s) != 8 {
			t.Error("the slots stayed shut")
		}
	})
}
