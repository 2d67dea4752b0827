// Package ops is what operators ask and do. It returns values and prints nothing,
// so that any front end can share it.
package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"doorstep/dlq"
	"doorstep/internal/budget"
	"doorstep/internal/config"
	"doorstep/internal/localredis"
	"doorstep/internal/metrics"
	"doorstep/internal/store"
	"doorstep/internal/store/link"
	"doorstep/internal/wait"
)

// A UsageError says what is wrong with a request, as opposed to what went wrong
// in carrying it out.
type UsageError struct{ error }

// Usagef returns a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Connect prepares a client for the Redis that a sidecar with these settings uses.
func Connect(cfg *config.Config) (_ *link.Client, err error) {
	options := cfg.Redis
	if options.URL == "" {
		options.URL, err = localredis.URL(cfg.DataDir)
	}
	if err != nil {
		return nil, err
	}
	return link.Connect(options, zerolog.Nop())
}

// A Service is the subscriptions that sidecars have registered under one name.
type Service struct {
	store.Service
	Names         []string // of the subscriptions, sorted
	registrations map[string]string
}

// FindService fails for a service that has registered nothing, and then names
// those that have.
func FindService(ctx context.Context, client *link.Client, name string) (*Service, error) {
	s, err := readService(ctx, client, name)
	if err != nil || len(s.Names) > 0 {
		return s, err
	}
	advice := "check DOORSTEP_SERVICE and DOORSTEP_REDIS_URL"
	if others, _ := store.Services(ctx, client); len(others) > 0 { // an ACL may forbid the scan
		advice = "set DOORSTEP_SERVICE to one of " + strings.Join(others, ", ")
	}
	return nil, fmt.Errorf("no sidecar of the service %q has run on this Redis: %s", name, advice)
}

func readService(ctx context.Context, client *link.Client, name string) (s *Service, err error) {
	s = &Service{Service: store.Service{Client: client, Name: name}}
	s.registrations, err = s.Registered(ctx)
	s.Names = slices.Sorted(maps.Keys(s.registrations))
	return s, err
}

// A Subscription is one of a service's, with the settings that its sidecars have.
type Subscription struct {
	*store.Subscription
	Settings *config.Subscription
	service  *Service
}

// Find returns the named subscription, or else the only one.
func (s *Service) Find(name string) (*Subscription, error) {
	name, err := Choose(name, s.Names)
	if err != nil {
		return nil, err
	}
	settings, err := config.Registered(name, s.registrations[name])
	return &Subscription{s.Subscription(name), settings, s}, err
}

// Choose returns the subscription that the user named, or else the only one.
func Choose(name string, names []string) (string, error) {
	i := slices.IndexFunc(names, func(have string) bool { return strings.EqualFold(have, name) })
	switch {
	case i >= 0:
		return names[i], nil
	case name != "":
		return "", Usagef("there is no subscription %q, only %s", name, strings.Join(names, ", "))
	case len(names) == 1:
		return names[0], nil
	default:
		return "", Usagef("choose a subscription with --subscription: %s", strings.Join(names, ", "))
	}
}

// Pause stops or resumes deliveries, and returns once every sidecar obeys: when each
// has polled since, with time for the poll's own round trip.
func (s *Subscription) Pause(ctx context.Context, paused bool) error {
	if err := s.SetPaused(ctx, paused); err != nil {
		return err
	}
	wait.Sleep(ctx, link.PollInterval*3/2)
	return ctx.Err()
}

// A Resent is what a redrive or a replay has done.
type Resent struct {
	Subscription string `json:"subscription"`
	Into         string `json:"into"`
	DryRun       bool   `json:"dry_run"`
	dlq.Tally

	// Destination tells whether what was sent is being delivered; nil if unknown.
	Destination *store.Stats `json:"-"`
}

// Resend redrives or replays what job selects, into the named subscription or else
// this one. Once it has begun, it returns a result with any error too.
func (s *Subscription) Resend(ctx context.Context, job dlq.Resend, into string, dryRun bool) (*Resent, error) {
	if job.Selection.Stream.Kind == store.Archive && s.Settings.Limits.Archive == 0 {
		if stats, err := s.Stats(ctx); err != nil || stats.Archived == 0 {
			return nil, cmp.Or(err, fmt.Errorf("%s has no archive: give its sidecars DOORSTEP_ARCHIVE and DOORSTEP_MAX_ARCHIVE", s.Name))
		}
	}
	to, err := s.service.Find(cmp.Or(into, s.Name))
	if err != nil {
		return nil, err
	}
	memory := budget.New(math.MaxInt64, 1).NewAccounts() // a page at a time is bound enough
	job.SourceGroupBy, job.Rules, job.Memory = s.Settings.Rules.GroupBy, to.Settings.Rules, memory.Pushes
	if !dryRun {
		opened := s.service.Open(store.Options{
			Name: to.Name, Role: store.Command, Limits: to.Settings.Limits, Memory: memory,
			Log: zerolog.Nop(), Metrics: metrics.New("").Subscription(to.Name),
		})
		defer opened.Close()
		job.Into = opened.Queues[0]
		// A letter that is redriven in place needs no more memory, so it must go even when Redis is full.
		inPlace := job.Selection.Stream.Kind != store.Archive && to.Name == s.Name
		if err := job.Into.Problem(); err != nil && (!inPlace || !errors.Is(err, link.ErrOutOfMemory)) {
			return nil, fmt.Errorf("check Redis: %w", err)
		}
	}
	result := &Resent{Subscription: s.Name, Into: to.Name, DryRun: dryRun}
	result.Tally, err = job.Run(ctx)
	if stats, err := to.Stats(ctx); err == nil {
		result.Destination = &stats
	}
	return result, err
}
