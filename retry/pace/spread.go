package pace

import "time"

// A spread is the extremes of some latencies. The zero spread has none.
type spread struct{ fastest, slowest time.Duration }

func (s *spread) add(took time.Duration) {
	took = max(took, time.Microsecond)
	if s.slowest == 0 || took < s.fastest {
		s.fastest = took
	}
	s.slowest = max(s.slowest, took)
}

// fade moves both extremes inward, by a share of each.
func (s *spread) fade(share float64) {
	s.fastest += time.Duration(share * float64(s.fastest))
	s.slowest -= time.Duration(share * float64(s.slowest))
}

// exceeds reports whether the slowest took more than so many times as long as the fastest.
func (s *spread) exceeds(factor float64) bool { return float64(s.slowest) > factor*float64(s.fastest) }
