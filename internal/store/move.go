package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/message"
	"doorstep/internal/store/link"
)

// A Move takes dead letters to another subscription. The two may be on different
// servers, so it has three steps, each of which is safe to repeat:
//
//  1. The source sets the letters aside for this destination.
//  2. The destination enqueues them, with marks that make any repeat a duplicate.
//  3. The source removes them.
type Move struct {
	from    *Subscription
	into    *Queue
	letters []entryName
	marks   []string
}

const (
	// movingWindow is how long a mark lasts, which outlasts any interruption.
	movingWindow = 365 * 24 * time.Hour
	// movedWindow is how long it lasts after the last step, for another run that is
	// moving the same letters.
	movedWindow = time.Hour
)

func (e *Entry) moveMark() string {
	return e.subscription + ":" + e.name.ID + ":" + e.Message.ID.String()
}

var moveScript = newScript[moveRequest, moveReply]("streams", "move")

type moveRequest struct {
	Letters []entryName `json:"letters,omitempty"`
	Into    string      `json:"into"`
}

type moveReply struct {
	Gone   []int `json:"gone"` // places in the request
	Moving []int `json:"moving"`
}

// BeginMove makes the first step. An arrival whose letter is gone, or is being moved
// elsewhere, becomes a duplicate. The caller enqueues the others.
func (s *Subscription) BeginMove(ctx context.Context, arrivals []*Arrival, into *Queue) (*Move, error) {
	request := moveRequest{Into: into.Name}
	for _, a := range arrivals {
		request.Letters = append(request.Letters, a.Redriven.name)
	}
	reply, err := moveScript.run(ctx, s, request)
	if err != nil {
		return nil, fmt.Errorf("set dead letters aside: %w", err)
	}
	for _, i := range reply.Moving {
		arrivals[i].Moving = true
	}
	for _, i := range append(reply.Gone, reply.Moving...) {
		arrivals[i].Verdict = message.Verdict{Fate: message.Duplicate}
	}
	move := &Move{from: s, into: into}
	for _, a := range arrivals {
		if a.Verdict.Fate != message.Duplicate {
			move.letters, move.marks = append(move.letters, a.Redriven.name), append(move.marks, a.Redriven.moveMark())
		}
	}
	return move, nil
}

// Finish makes the last step. The second must have been confirmed.
func (m *Move) Finish(ctx context.Context) error {
	if _, err := purgeScript.run(ctx, m.from, purgeRequest{Letters: m.letters, MovedInto: m.into.Name}); err != nil {
		return fmt.Errorf("remove the dead letters that were moved: %w", err)
	}
	var marks []redis.Z
	for _, mark := range m.marks {
		marks = append(marks, redis.Z{Score: float64(m.into.LastStats().Now + movedWindow.Milliseconds()), Member: mark})
	}
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	m.into.client.ZAddXX(ctx, m.into.keys.named("marks"), marks...) // failing that, they last a year
	return nil
}

// callOffMoves undoes the first step of the moves into a subscription.
func (s *Subscription) callOffMoves(ctx context.Context, into string) error {
	key := s.keys.named("dlq:moving")
	moving, err := s.client.HGetAll(ctx, key).Result()
	maps.DeleteFunc(moving, func(_, destination string) bool { return destination != into })
	if err != nil || len(moving) == 0 {
		return err
	}
	return s.client.HDel(ctx, key, slices.Collect(maps.Keys(moving))...).Err()
}
