package ops

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"doorstep/internal/config"
	"doorstep/internal/store"
	"doorstep/internal/store/link"
	"doorstep/retry/pace"
)

// rescanInterval is how often a [Survey] of all services looks for new ones, which
// takes a scan of all of Redis's keys.
const rescanInterval = time.Minute

// A Status is the state of one subscription.
type Status struct {
	Service      string       `json:"service"`
	Subscription string       `json:"subscription"`
	Backlog      int64        `json:"backlog"`
	InFlight     int64        `json:"in_flight"`
	OldestAge    float64      `json:"oldest_age_seconds"`
	DeadLetters  int64        `json:"dead_letters"`
	Archived     int64        `json:"archived"`
	StoredBytes  int64        `json:"stored_bytes"`
	DeadBytes    int64        `json:"dead_bytes"`
	ArchiveBytes int64        `json:"archive_bytes"`
	Full         Fullness     `json:"full,omitempty"`
	Paused       bool         `json:"paused"`
	Served       bool         `json:"served"`
	Sidecars     int64        `json:"sidecars"`
	Limit        int          `json:"limit,omitempty"`  // of the calls in flight, over all sidecars
	Slowed       []pace.Cause `json:"slowed,omitempty"` // on any sidecar
}

// State sums a status up in a few words.
func (s *Status) State() string {
	var words []string
	if s.Paused {
		words = append(words, "paused")
	}
	if !s.Served {
		words = append(words, "unserved")
	}
	if s.Full != "" {
		words = append(words, string(s.Full)+" full")
	}
	for _, cause := range s.Slowed {
		words = append(words, strings.ReplaceAll(string(cause), "_", " "))
	}
	return cmp.Or(strings.Join(words, ", "), "active")
}

func (s *Status) addReports(reports []pace.Report) {
	for _, report := range reports {
		s.Limit += report.Limit
	}
	for _, cause := range pace.Causes {
		if slices.ContainsFunc(reports, func(report pace.Report) bool { return report.Cause == cause }) {
			s.Slowed = append(s.Slowed, cause)
		}
	}
}

// Fullness names what has reached its limit, so that pushes are refused.
type Fullness string

// What can be full.
const (
	StoreFull       Fullness = "store"
	DeadLettersFull Fullness = "dead letters"
)

// fullness counts a store as full once its last tenth has no space for the largest push.
func fullness(stats *store.Stats, settings *config.Subscription) Fullness {
	limits := settings.Limits
	switch {
	case limits.MaxStored-stats.StoredBytes < min(settings.MaxBody, limits.MaxStored/10):
		return StoreFull
	case stats.DeadBytes >= limits.MaxDead():
		return DeadLettersFull
	default:
		return ""
	}
}

// A Survey reads the status of subscriptions, as often as it is asked.
type Survey struct {
	Client                *link.Client
	Service, Subscription string // each is "" for all

	services  []string
	scannedAt time.Time
}

// Read returns the statuses, by service and name.
func (s *Survey) Read(ctx context.Context) (all []Status, err error) {
	if s.Service != "" {
		service, err := FindService(ctx, s.Client, s.Service)
		if err == nil && s.Subscription != "" {
			_, err = Choose(s.Subscription, service.Names)
		}
		if err != nil {
			return nil, err
		}
		s.services = []string{s.Service}
	} else if time.Since(s.scannedAt) > rescanInterval {
		s.services, err = store.Services(ctx, s.Client)
		if err != nil {
			return nil, err
		}
		s.scannedAt = time.Now()
	}
	for _, name := range s.services {
		all, err = s.appendService(ctx, all, name)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *Survey) appendService(ctx context.Context, all []Status, serviceName string) ([]Status, error) {
	service, err := readService(ctx, s.Client, serviceName)
	for _, name := range service.Names {
		if s.Subscription != "" && !strings.EqualFold(s.Subscription, name) {
			continue
		}
		stats, err := service.Subscription(name).Stats(ctx)
		if err != nil {
			return nil, err
		}
		status := Status{
			Service: serviceName, Subscription: name,
			Backlog: stats.Backlog(), InFlight: stats.Leased, OldestAge: float64(stats.OldestAge) / 1000,
			DeadLetters: stats.DeadLetters, Archived: stats.Archived,
			StoredBytes: stats.StoredBytes, DeadBytes: stats.DeadBytes, ArchiveBytes: stats.ArchiveBytes,
			Paused: stats.Paused, Served: stats.Sidecars > 0, Sidecars: stats.Sidecars,
		}
		status.addReports(stats.Reports)
		if found, err := service.Find(name); err == nil { // settings that cannot be read hide no backlog
			status.Full = fullness(&stats, found.Settings)
		}
		all = append(all, status)
	}
	return all, err
}
