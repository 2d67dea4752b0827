package pace_test

import (
	"testing"
	"time"

	"doorstep/retry/pace"
)

var epoch = time.Unix(1e9, 0)

// passedIn is how many messages go in some time, if each goes as soon as it may.
func passedIn(d time.Duration, ration func(time.Time) pace.Ration, spend func()) (passed int) {
	for now := epoch; now.Sub(epoch) <= d; {
		r := ration(now)
		for range r.Count {
			spend()
			passed++
		}
		now = now.Add(r.Next)
	}
	return passed
}

func TestACapsRateDependsOnTheAnswersAndOnItsSharers(t *testing.T) {
	for _, c := range []struct {
		retryAfter    bool
		sharers, want int // in a minute, with those that were saved up
	}{{false, 1, 600 + 101}, {false, 4, 150 + 26}, {true, 1, 60 + 10}} {
		var retries pace.RetryCap
		for failures := range 100 {
			if retries.IsOn() != (failures >= 20) {
				t.Fatalf("after %d failures, on = %t", failures, retries.IsOn())
			}
			retries.Failed(false, false)
			retries.Failed(true, c.retryAfter)
		}
		ration := func(now time.Time) pace.Ration { return retries.Ration(now, c.sharers) }
		if got := passedIn(time.Minute, ration, func() { retries.Spend(c.sharers) }); got != c.want {
			t.Errorf("%+v: %d retries", c, got)
		}
	}
}

func waveOf(deaths int) *pace.Wave {
	var w pace.Wave
	for range deaths {
		w.Died(epoch)
	}
	return &w
}

func TestAWaveLetsOneGoEachSecondForTenMinutes(t *testing.T) {
	w, end := waveOf(5), epoch.Add(10*time.Minute)
	if waveOf(4).IsOn(epoch) || !w.IsOn(end.Add(-time.Second)) || w.IsOn(end) {
		t.Error("it is on at the wrong times")
	}
	if got := passedIn(time.Minute, w.Ration, w.Spend); got != 60 {
		t.Errorf("%d went in a minute", got)
	}
}

func TestOnlyALaterReleaseEndsAWaveAndItStaysOff(t *testing.T) {
	w := waveOf(5)
	if w.Release(epoch.Add(-time.Second)); !w.IsOn(epoch) {
		t.Error("a release from before has ended it")
	}
	w.Release(epoch.Add(time.Second))
	for range 100 {
		w.Died(epoch)
	}
	if w.IsOn(epoch) {
		t.Error("it is on after its release")
	}
}

func TestDeathsAfterALullMakeANewWave(t *testing.T) {
	w, later := waveOf(50), epoch.Add(time.Hour)
	for range 5 {
		w.Died(later)
	}
	if !w.IsOn(later) {
		t.Error("it is off")
	}
}
