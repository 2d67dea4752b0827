package store

import (
	"context"
	"fmt"
	"time"
)

var hurryScript = newScript[hurryRequest, hurryReply]("hurry")

type hurryRequest struct {
	Count int   `json:"count"`
	Below int64 `json:"below"` // the latest due time to look at, or 0 for any
}

type hurryReply struct {
	Hurried int   `json:"hurried"`
	Reached int64 `json:"reached"` // the earliest due time that they had
}

// Hurry makes every scheduled message due now, and returns how many were not. It works
// from the latest down, so it ends even while those that it has hurried fail again.
func (s *Subscription) Hurry(ctx context.Context) (hurried int, _ error) {
	for request := (hurryRequest{Count: MaxBatch}); ; {
		reply, err := hurryScript.run(ctx, s, request)
		if err != nil {
			return hurried, fmt.Errorf("make the messages of %s due: %w", s.Name, err)
		}
		hurried += reply.Hurried
		if reply.Hurried < request.Count {
			return hurried, nil
		}
		request.Below = reply.Reached
	}
}

// HurriedAt is when [Subscription.Hurry] last ran, by the last poll. It is long ago if
// that never has.
func (q *Queue) HurriedAt() time.Time {
	stats := q.LastStats()
	return stats.polledAt.Add(millis(stats.HurriedAt - stats.Now).Duration())
}
