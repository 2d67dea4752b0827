package ops

import (
	"context"
	"fmt"
	"slices"
	"time"

	"doorstep/internal/config"
	"doorstep/internal/store"
	"doorstep/internal/store/link"
)

// maxOthersNamed bounds what a check says of other services.
const maxOthersNamed = 5

// checkStored compares what Redis holds with the settings, and returns warnings.
func checkStored(ctx context.Context, client *link.Client, cfg *config.Config) (warnings []string, _ error) {
	service, err := readService(ctx, client, cfg.Service)
	if err != nil {
		return nil, err
	}
	if len(service.Names) == 0 {
		return checkOtherServices(ctx, client, cfg.Service), nil
	}
	for _, name := range service.Names {
		stats, err := service.Subscription(name).Stats(ctx)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(cfg.Subscriptions, func(s *config.Subscription) bool { return s.Name == name })
		switch {
		case i >= 0:
			warnings = append(warnings, checkSpace(&stats, cfg.Subscriptions[i])...)
			warnings = append(warnings, service.checkGroups(ctx, &stats, cfg.Subscriptions[i])...)
		case stats.Sidecars == 0 && stats.Backlog()+stats.DeadLetters+stats.Archived > 0:
			warnings = append(warnings, fmt.Sprintf(
				"%s is not in these settings, and no sidecar serves it: it has %d waiting, %d dead and %d archived. If it was renamed, serve it too until its backlog is gone",
				name,
				stats.Backlog(),
				stats.DeadLetters,
				stats.Archived,
			))
		}
	}
	return warnings, nil
}

func checkSpace(stats *store.Stats, s *config.Subscription) (warnings []string) {
	dead, limit := config.FormatSize(stats.DeadBytes), config.FormatSize(s.Limits.MaxStored)
	switch fullness(stats, s) {
	case StoreFull:
		warnings = append(
			warnings,
			fmt.Sprintf(
				"%s is full, with a backlog of %s and %s of dead letters in its MAX_STORED of %s: a push that must be stored gets 503",
				s.Name,
				config.FormatSize(stats.StoredBytes-stats.DeadBytes),
				dead,
				limit,
			),
		)
	case DeadLettersFull:
		warnings = append(
			warnings,
			fmt.Sprintf(
				"the dead letters of %s are full, at %s of its MAX_STORED of %s: a push that would become one gets 503. Redrive or purge them",
				s.Name,
				dead,
				limit,
			),
		)
	}
	if maxAge := s.Retry.MaxAge; maxAge > 0 && stats.OldestAge.Duration() > maxAge+time.Second {
		warnings = append(
			warnings,
			fmt.Sprintf(
				"%s has messages that have waited longer than its MAX_AGE of %s: they will be dead-lettered untried. Set it to off until they are delivered",
				s.Name,
				config.FormatDuration(maxAge),
			),
		)
	}
	if s.Limits.Archive == 0 && stats.Archived > 0 {
		warnings = append(
			warnings,
			fmt.Sprintf(
				"%s has ARCHIVE off, and still %d archived: they go when the last ARCHIVE that it had runs out",
				s.Name,
				stats.Archived,
			),
		)
	}
	return warnings
}

// checkGroups warns of a change of GROUP_BY that messages have waited through, or would.
func (s *Service) checkGroups(ctx context.Context, stats *store.Stats, settings *config.Subscription) []string {
	waiting, _ := s.Subscription(settings.Name).Regrouped(ctx) // Redis has just answered
	if running, err := s.Find(settings.Name); err == nil && !running.Settings.Rules.GroupBy.Equal(settings.Rules.GroupBy) {
		waiting = stats.Backlog()
	}
	if waiting == 0 {
		return nil
	}
	return []string{
		fmt.Sprintf(
			"%s has %d waiting from under another GROUP_BY: they keep their groups, so new messages can overtake them. Let the backlog drain before such a change",
			settings.Name,
			waiting,
		),
	}
}

// checkOtherServices looks for the backlog of a service that has been renamed or mistyped.
func checkOtherServices(ctx context.Context, client *link.Client, name string) (warnings []string) {
	statuses, _ := (&Survey{Client: client}).Read(ctx) // an ACL may forbid the scan
	for _, s := range statuses {
		if !s.Served && s.Backlog > 0 && len(warnings) < maxOthersNamed {
			warnings = append(
				warnings,
				fmt.Sprintf("the service %q is new to this Redis, while %q has %d waiting in %s and no sidecar: is DOORSTEP_SERVICE right?",
					name, s.Service, s.Backlog, s.Subscription),
			)
		}
	}
	return warnings
}
