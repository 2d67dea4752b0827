package link

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"doorstep/internal/wait"
)

const (
	// confirmTimeout is how long a write waits for its replicas or its sync.
	confirmTimeout = 3 * time.Second
	// syncTime is how long a sync that comes once a second can take to be seen.
	syncTime = time.Second + confirmStagger + 150*time.Millisecond
	// watchPause parts the looks at a Redis whose sync is awaited.
	watchPause = 5 * time.Millisecond
)

// A Confirmation is what a write waits for before it counts as durable. The zero
// Confirmation is nothing.
type Confirmation string

// The confirmations, as people are told of them.
const (
	ByReplica     Confirmation = "a replica has it"
	BySyncedWrite Confirmation = "Redis has synced it, which it does before it answers"
	ByWaitAOF     Confirmation = "WAITAOF says that it is on disk"
	ByWatching    Confirmation = "INFO shows that Redis has synced since"
)

func (c Confirmation) waits() bool { return c != "" && c != BySyncedWrite }

// confirm returns nil once all that has been written on conn is durable.
func (p *primary) confirm(ctx context.Context, conn *redis.Conn) error {
	found := p.inspector.latest.Load()
	if found.problem == nil && found.dials != p.link.client.dials.Load() {
		// The connection may be new, and lead to a server that nobody has examined.
		latest := found
		found = p.examine(ctx, conn)
		if found.problem == nil {
			p.inspector.latest.CompareAndSwap(latest, found)
		}
	}
	err := found.problem
	if err == nil {
		err = p.awaitConfirmation(ctx, conn, found)
	}
	if err != nil {
		p.recheck(ctx)
	}
	return err
}

func (p *primary) awaitConfirmation(ctx context.Context, conn *redis.Conn, found *inspection) error {
	if found.server.Confirmation == ByReplica {
		return p.awaitReplicas(ctx, conn, found.server)
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout+Timeout)
	defer cancel()
	switch found.server.Confirmation {
	case ByWaitAOF:
		counts, err := conn.Do(ctx, "WAITAOF", 1, 0, confirmTimeout.Milliseconds()).Int64Slice()
		if err == nil && (len(counts) == 0 || counts[0] == 0) { // to Redis a shortfall is no error
			return errUnsynced
		}
		return err
	case ByWatching:
		return watchSync(ctx, conn, found.server.Version)
	default:
		return nil
	}
}

// watchSync stands in for WAITAOF. No field of INFO shows a sync. But under everysec,
// Redis starts one a second after the last, if it has written since. So a write is on
// disk if Redis has had nothing to write or sync, a second has then passed on its clock,
// and after that it again has nothing.
func watchSync(ctx context.Context, conn *redis.Conn, version string) error {
	err := awaitQuiet(ctx, conn)
	var now time.Time
	if err == nil {
		now, err = conn.Time(ctx).Result()
	}
	next := now.Add(time.Second + time.Millisecond)
	if OlderThan(version, 7, 2) { // which counts in whole seconds
		next = now.Truncate(time.Second).Add(time.Second)
	}
	for err == nil && now.Before(next) {
		wait.Sleep(ctx, next.Sub(now))
		now, err = conn.Time(ctx).Result()
	}
	if err != nil {
		return err
	}
	return awaitQuiet(ctx, conn)
}

// awaitQuiet waits until the append-only file has nothing to be written or synced.
func awaitQuiet(ctx context.Context, conn *redis.Conn) error {
	for pause := time.Duration(0); wait.Sleep(ctx, pause); pause = watchPause {
		answer := conn.InfoMap(ctx, "persistence")
		file := infoOf(answer)
		switch {
		case answer.Err() != nil:
			return answer.Err()
		case file["aof_enabled"] != "1":
			return errNoAOF
		case file.number("aof_buffer_length") == 0 && file.number("aof_pending_bio_fsync") == 0:
			return nil
		}
	}
	return errUnsynced
}
