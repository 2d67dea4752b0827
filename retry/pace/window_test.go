package pace_test

import (
	"testing"
	"time"

	"doorstep/retry"
	"doorstep/retry/pace"
)

var (
	quick    = &retry.Result{Outcome: retry.Answered, Status: 200, Took: time.Millisecond}
	timedOut = &retry.Result{Outcome: retry.TimedOut, Took: timeout}
)

func TestAMessageThatHangsDoesNotNarrowTheWindow(t *testing.T) {
	w := pace.NewWindow(timeout)
	before := w.Size()
	w.End(w.Begin(1), timedOut, 1)
	hung := w.Begin(2)
	w.End(w.Begin(3), quick, 1)
	w.End(hung, timedOut, 1)
	if w.Size() < before || w.Overloaded() {
		t.Errorf("the window went from %d to %d", before, w.Size())
	}
}

func TestAHandlerThatHangsIsLeftTwoCalls(t *testing.T) {
	w := pace.NewWindow(timeout)
	for range 20 {
		w.End(w.Begin(w.Size()), timedOut, 100)
	}
	if w.Size() != 2 || !w.Overloaded() {
		t.Errorf("the window is %d", w.Size())
	}
}
