// Package store keeps messages in Redis. Every change of a message's state is one
// of its Lua scripts:
//
//	           enqueue            claim              settle
//	(blocked) ────────▶ scheduled ─────▶ leased ────────────▶ delivered
//	 behind its group's     ▲              │ settle
//	 head                   └──────────────┤────────────────▶ dead
//	                     settle, lapse
//
// A [Queue] makes those transitions, a [Stream] reads the dead letters or the
// archive, and upkeep does the housekeeping. Callers give the
// verdicts, and pass delays rather than times, since the clock is Redis's.
package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/store/link"
)

// A Store is the queues that a process has open, on one link to Redis.
type Store struct {
	Queues []*Queue // in the order of their options
	link   *link.Link
}

// Open starts work on queues of a service. It does not wait for Redis: see
// [Queue.Started].
func (s Service) Open(queues ...Options) *Store {
	opened := &Store{link: link.New(s.Client)}
	for _, options := range queues {
		opened.Queues = append(opened.Queues, newQueue(s.Subscription(options.Name), opened.link, options))
	}
	opened.link.Start()
	return opened
}

// Close finishes the transitions under way and stops. Leases that are still held lapse.
func (s *Store) Close() {
	s.link.Close()
	ctx, cancel := context.WithTimeout(context.Background(), link.Timeout)
	defer cancel()
	for _, q := range s.Queues {
		if q.home.Fit() {
			// As if long silent: it no longer counts as a sidecar, and upkeep removes its receipts.
			q.client.ZAdd(ctx, q.keys.named("clients"), redis.Z{Member: q.clientName})
		}
	}
}

// Inspect returns what the subscription's primary says of itself, or else why it
// could store no message and how to mend that. It stores nothing.
func (s *Subscription) Inspect() (link.Server, error) {
	l := link.New(s.client)
	home := l.Home(s.keys.named("meta"))
	l.Start()
	defer l.Close()
	return home.Inspect()
}

// A Service is the subscriptions whose sidecars share one name.
type Service struct {
	Client *link.Client
	Name   string
}

// Register notes subscriptions' settings by name, so that commands need none of
// their own. The settings must hold no secret.
func (s Service) Register(ctx context.Context, settings map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	return s.Client.HSet(ctx, registryKey(s.Name), settings).Err()
}

// Registered returns what [Service.Register] has noted.
func (s Service) Registered(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	settings, err := s.Client.HGetAll(ctx, registryKey(s.Name)).Result()
	if err != nil {
		return nil, fmt.Errorf("read the subscriptions from Redis: %w", s.Client.Explain(err))
	}
	return settings, nil
}

// Unregister removes a subscription's settings. It first calls off the moves into it,
// which nobody could finish afterwards.
func (s Service) Unregister(ctx context.Context, subscription string) error {
	registered, err := s.Registered(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, link.Timeout)
	defer cancel()
	for name := range registered {
		if err := s.Subscription(name).callOffMoves(ctx, subscription); err != nil {
			return err
		}
	}
	return s.Client.HDel(ctx, registryKey(s.Name), subscription).Err()
}

// Services lists every service that has registered a subscription. It scans all
// of Redis's keys.
func Services(ctx context.Context, client *link.Client) ([]string, error) {
	var mu sync.Mutex
	var services []string
	err := client.ForEachPrimary(ctx, func(ctx context.Context, primary *redis.Client) error {
		keys := primary.Scan(ctx, 0, registryKey("*"), 1000).Iterator()
		for key := range keys.Vals(ctx) {
			mu.Lock()
			services = append(services, strings.TrimSuffix(strings.TrimPrefix(key, registryPrefix), registrySuffix))
			mu.Unlock()
		}
		return keys.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("list the services in Redis: %w", err)
	}
	slices.Sort(services)
	return slices.Compact(services), nil
}

// A Subscription is one subscription's keys, for what needs no open [Queue].
type Subscription struct {
	Name   string
	client *link.Client
	keys   keys
}

// Subscription does not ask Redis whether the subscription exists.
func (s Service) Subscription(name string) *Subscription {
	return &Subscription{Name: name, client: s.Client, keys: newKeys(s.Name, name)}
}

var pauseScript = newScript[pauseRequest, struct{}]("pause")

type pauseRequest struct {
	Paused bool `json:"paused"`
}

// SetPaused stops or resumes deliveries on all sidecars. Claims obey at once, and
// direct pushes within [link.PollInterval].
func (s *Subscription) SetPaused(ctx context.Context, paused bool) error {
	if _, err := pauseScript.run(ctx, s, pauseRequest{paused}); err != nil {
		return fmt.Errorf("pause or resume %s: %w", s.Name, err)
	}
	return nil
}
