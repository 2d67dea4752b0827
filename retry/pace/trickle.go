package pace

import "time"

// A Ration says how many of the messages that are being held back may go now.
type Ration struct {
	Count int
	Next  time.Duration // until one more may
}

// A trickle lets one message go in each interval, and saves up unused turns.
type trickle struct{ usedUntil time.Time }

func (t *trickle) ration(now time.Time, interval time.Duration, mostSaved int) Ration {
	if earliest := now.Add(-time.Duration(mostSaved) * interval); t.usedUntil.Before(earliest) {
		t.usedUntil = earliest
	}
	unused := now.Sub(t.usedUntil)
	count := max(int(unused/interval), 0)
	return Ration{count, time.Duration(count+1)*interval - unused}
}

func (t *trickle) spend(interval time.Duration) { t.usedUntil = t.usedUntil.Add(interval) }
