package store

import (
	"context"
	"fmt"
)

var purgeScript = newScript[purgeRequest, Purged]("streams", "purge")

type purgeRequest struct {
	Letters   []entryName `json:"letters,omitempty"`
	MovedInto string      `json:"moved_into,omitempty"`
}

// Purged counts what a purge did with dead letters that were still there.
type Purged struct {
	Removed int `json:"purged"`
	Moving  int `json:"moving"` // left to the move that has begun on them
}

// Purge removes a page of dead letters.
func (s *Subscription) Purge(ctx context.Context, letters []*Entry) (Purged, error) {
	var request purgeRequest
	for _, letter := range letters {
		request.Letters = append(request.Letters, letter.name)
	}
	purged, err := purgeScript.run(ctx, s, request)
	if err != nil {
		return Purged{}, fmt.Errorf("remove dead letters: %w", err)
	}
	return purged, nil
}
