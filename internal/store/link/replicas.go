package link

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// rejoinWatch is how long a replica that has been given up is looked for often. In
// a rolling restart the failover comes soon after its return, and by then writes
// must wait for it again.
const rejoinWatch = 10 * time.Minute

// replicas knows how many confirmations a write waits for.
//
// One would be enough, but a write waits for all replicas that are in step. In a
// planned failover one is promoted while the others still follow the old primary,
// and they would confirm writes that are about to be thrown away.
type replicas struct {
	mu        sync.Mutex
	expected  expectation
	most      int64     // that have ever been in step at once
	givenUpAt time.Time // zero unless one is still missing
}

type expectation struct {
	count int64
	joins int64 // the primary's own count, when last seen
}

func (r *replicas) expectation() expectation {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.expected
}

// observe raises the expectation to the replicas that a primary has in step. One
// that has joined since the last look may have been promoted already, and so be
// gone again: then writes wait for as many as there have ever been.
func (r *replicas) observe(server Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := max(server.inStep, 1)
	r.most = max(r.most, count)
	if server.joins != r.expected.joins {
		count, r.expected.joins = r.most, server.joins
	}
	if count > r.expected.count {
		r.expected.count, r.givenUpAt = count, time.Time{}
	}
}

// giveUp lowers the expectation, unless it has changed since the wait began.
func (r *replicas) giveUp(was expectation, count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.expected == was {
		r.expected.count, r.givenUpAt = count, time.Now()
	}
}

// awaited reports whether a replica has lately been given up.
func (r *replicas) awaited() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Since(r.givenUpAt) < rejoinWatch
}

// awaitReplicas returns nil once the expected replicas have the writes of conn. It
// gives a missing one up only if a new connection still leads to the same primary.
func (p *primary) awaitReplicas(ctx context.Context, conn *redis.Conn, server Server) error {
	for range MaxTries {
		before := p.replicas.expectation()
		confirmed, err := p.askReplicas(ctx, conn, before.count)
		after := p.replicas.expectation()
		switch {
		case err != nil:
			return err
		case confirmed == 0:
			return errUnconfirmed
		case confirmed >= after.count && confirmed >= before.count:
			return nil
		case after.count > before.count || after.joins != before.joins:
			continue // one has joined meanwhile, and must be waited for too
		case p.currentRunID(ctx) != server.RunID:
			return errDeposed
		}
		p.replicas.giveUp(before, confirmed)
		p.inspector.doubt.Send()
		return nil
	}
	return errUnconfirmed
}

// askReplicas waits for count replicas, and then counts them again.
func (p *primary) askReplicas(ctx context.Context, conn *redis.Conn, count int64) (confirmed int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout+Timeout)
	defer cancel()
	pipe := conn.Pipeline()
	answer := pipe.Do(ctx, "WAIT", count, confirmTimeout.Milliseconds())
	stats, replication := redis.NewInfoCmd(ctx, "INFO", "stats"), redis.NewInfoCmd(ctx, "INFO", "replication")
	_ = pipe.BatchProcess(ctx, stats, replication) // it only queues them
	_, err = pipe.Exec(ctx)
	if err != nil && !isRefusal(err) { // a host may refuse INFO, and then WAIT alone counts
		return 0, err
	}
	p.replicas.observe(infoOf(stats, replication).server())
	return answer.Int64()
}

// currentRunID returns the run id of the server that a new connection leads to,
// or "" if there is none. Under Sentinel, to dial is to ask a Sentinel.
func (p *primary) currentRunID(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	homes := p.homes()
	if len(homes) == 0 {
		return ""
	}
	o := p.link.client.primaryOf(ctx, homes[0].key).Options()
	fresh := redis.NewClient(&redis.Options{
		Network: o.Network, Addr: o.Addr, Dialer: o.Dialer, DialTimeout: o.DialTimeout,
		Username: o.Username, Password: o.Password, CredentialsProvider: o.CredentialsProvider,
		Protocol: o.Protocol, DisableIdentity: true, ContextTimeoutEnabled: true,
	})
	defer fresh.Close()
	return fresh.InfoMap(ctx, "server").Item("Server", "run_id")
}
