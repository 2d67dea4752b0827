package ops

import (
	"context"

	"doorstep/internal/store"
)

// A Retried is what `backlog retry` has done.
type Retried struct {
	Subscription string `json:"subscription"`
	DryRun       bool   `json:"dry_run"`
	Hurried      int    `json:"retried"`     // messages that were made due
	AlreadyDue   int    `json:"already_due"` // and only wait for their turn

	Stats *store.Stats `json:"-"` // from before
}

// Retry makes the waiting messages due now, and has the sidecars end any wave.
func (s *Subscription) Retry(ctx context.Context, dryRun bool) (*Retried, error) {
	stats, err := s.Stats(ctx)
	if err != nil {
		return nil, err
	}
	result := &Retried{Subscription: s.Name, DryRun: dryRun, AlreadyDue: int(stats.Due), Stats: &stats}
	if dryRun {
		result.Hurried = int(stats.Scheduled - stats.Due)
		return result, nil
	}
	result.Hurried, err = s.Hurry(ctx)
	return result, err
}
