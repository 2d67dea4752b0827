package pace

import "time"

const (
	// waveDeaths is how many stored messages in a row must fail for good.
	waveDeaths   = 5
	waveInterval = time.Second
	// longestWave ends it even so: the app may mean what it says.
	longestWave = 10 * time.Minute
	// longestLull parts one wave from the next, as after a pause, or before a redrive.
	longestLull = time.Minute
)

// A Wave spares the backlog while the app refuses every stored message for good, as
// after a bad deploy. Each success starts it afresh, as the zero Wave.
type Wave struct {
	deaths           int // since the last success
	began, lastDeath time.Time
	trickle          trickle
}

// Died notes a stored message's permanent failure.
func (w *Wave) Died(now time.Time) {
	if now.Sub(w.lastDeath) > longestLull {
		*w = Wave{}
	}
	w.deaths, w.lastDeath = w.deaths+1, now
	if w.deaths == waveDeaths {
		w.began, w.trickle = now, trickle{usedUntil: now}
	}
}

// Release ends the wave if it had begun when an operator said so. The rest of its
// backlog begins no other.
func (w *Wave) Release(saidAt time.Time) {
	if w.began.Before(saidAt) {
		w.began = time.Time{}
	}
}

// IsOn reports whether the messages that were stored before [Wave.Began] need a ration.
func (w *Wave) IsOn(now time.Time) bool { return !w.began.IsZero() && now.Sub(w.began) < longestWave }

// Began is for a wave that is on.
func (w *Wave) Began() time.Time { return w.began }

// Ration is for a wave that is on.
func (w *Wave) Ration(now time.Time) Ration { return w.trickle.ration(now, waveInterval, 1) }

// Spend counts a message against the ration.
func (w *Wave) Spend() { w.trickle.spend(waveInterval) }
