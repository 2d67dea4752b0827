package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// examine finds out whether the server behind conn takes writes, and what they
// must wait for under DURABILITY.
func (p *primary) examine(ctx context.Context, conn *redis.Conn) *inspection {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	answer := conn.InfoMap(ctx)
	found := &inspection{server: infoOf(answer).server(), dials: p.link.client.dials.Load()}
	if err := answer.Err(); err != nil && !isRefusal(err) || isLoginError(err) {
		found.problem = p.link.client.Explain(err)
		return found
	}
	replicated, err := p.probe(ctx, conn, found.server)
	switch {
	case OlderThan(found.server.Version, 6, 2):
		found.problem = advice("it is version " + found.server.Version + ", and Doorstep needs 6.2 or later")
	case IsOutOfMemory(err):
		found.problem = ErrOutOfMemory
	case err != nil:
		found.problem = err
	default:
		found.problem = cmp.Or(checkEviction(ctx, conn, &found.server), p.chooseConfirmation(ctx, conn, found, replicated))
	}
	return found
}

// checkEviction passes only the policies that are known to leave keys without a TTL alone.
func checkEviction(ctx context.Context, conn *redis.Conn, server *Server) error {
	if server.Eviction == "" {
		server.Eviction = conn.ConfigGet(ctx, "maxmemory-policy").Val()["maxmemory-policy"]
	}
	switch {
	case server.Eviction == "":
		server.Caveats = append(server.Caveats, caveatEviction)
	case server.Eviction != "noeviction" && !strings.HasPrefix(server.Eviction, "volatile-"):
		return advice(fmt.Sprintf("its eviction policy %q can delete messages: set maxmemory-policy noeviction", server.Eviction))
	}
	return nil
}

func (p *primary) chooseConfirmation(ctx context.Context, conn *redis.Conn, found *inspection, replicated bool) error {
	server, options := &found.server, p.link.client.options
	auto := options.Durability == DurabilityAuto
	if auto && !server.tellsOfReplicas && !replicated {
		replicated = conn.Wait(ctx, 1, Timeout/4).Val() > 0
	}
	switch {
	case options.Durability == DurabilityNone:
		server.Caveats = append(server.Caveats, caveatNone)
	case options.Durability == DurabilityReplica, auto && (replicated || options.Topology == Sentinel):
		server.Confirmation = ByReplica
		p.replicas.observe(*server)
		if server.tellsOfReplicas && server.Replicas == 0 {
			return errNoReplica
		}
		if !server.AppendOnly {
			server.Caveats = append(server.Caveats, caveatNoAOF)
		} else if policy := conn.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]; policy != "" && policy != "always" {
			server.Caveats = append(server.Caveats, caveatUnsynced)
		}
	case !server.AppendOnly && (server.tellsOfDisk || options.Durability == DurabilityLocal):
		return errNoAOF
	case options.Durability != DurabilityLocal:
		return chooseSync(ctx, conn, found, auto)
	}
	return nil
}

// chooseSync finds the way to know that a write is on the primary's disk.
func chooseSync(ctx context.Context, conn *redis.Conn, found *inspection, bestEffort bool) error {
	server := &found.server
	config, err := conn.ConfigGet(ctx, "*append*").Result()
	if err != nil && !isRefusal(err) {
		return err
	}
	policy, pausesForRewrites := config["appendfsync"], config["no-appendfsync-on-rewrite"] == "yes"
	found.syncs = policy != ""
	switch {
	case config["appendonly"] == "no":
		return errNoAOF
	case policy == "no":
		return errNeverSyncs
	case policy == "always" && !pausesForRewrites:
		server.Confirmation = BySyncedWrite
		return nil
	case hasSoundWaitAOF(ctx, conn, server):
		server.Confirmation = ByWaitAOF
	case pausesForRewrites:
		return errPausesSync
	case !server.tellsOfDisk, policy == "" && !bestEffort:
		return errNoProof
	default:
		server.Confirmation = ByWatching
	}
	if policy == "everysec" {
		server.Caveats = append(server.Caveats, caveatEverysec)
	} else if server.Confirmation == ByWatching {
		server.Caveats = append(server.Caveats, caveatUnknownSync)
	}
	return nil
}

// hasSoundWaitAOF does not trust Valkey's, which in 9.0 answers at once, before any sync.
func hasSoundWaitAOF(ctx context.Context, conn *redis.Conn, server *Server) bool {
	return !server.isValkey && !OlderThan(server.Version, 7, 2) && conn.Do(ctx, "WAITAOF", 0, 0, 1).Err() == nil
}

// probe makes a write that leaves nothing behind, since a full or read-only server
// still answers PING. It reports whether the primary has ever had a replica, which
// the homes remember so that a restarted sidecar does not lower the bar.
//
// One home that takes the write is enough: another's hash slot may be on the move.
func (p *primary) probe(ctx context.Context, conn *redis.Conn, server Server) (replicated bool, err error) {
	pipe := conn.Pipeline()
	var writes []*redis.IntCmd
	var memories []*redis.BoolCmd
	for _, home := range p.homes() {
		writes = append(writes, pipe.HSet(ctx, home.key, "probe", 1))
		pipe.HDel(ctx, home.key, "probe")
		if server.Replicas > 0 && len(home.Polls) > 0 { // one that is only being checked has none
			pipe.HSet(ctx, home.key, "replicated", 1)
		}
		memories = append(memories, pipe.HExists(ctx, home.key, "replicated"))
	}
	_, err = pipe.Exec(ctx)
	if !slices.ContainsFunc(writes, func(write *redis.IntCmd) bool { return write.Err() == nil }) {
		return false, cmp.Or(err, errNotInspected)
	}
	return server.Replicas > 0 || slices.ContainsFunc(memories, (*redis.BoolCmd).Val), nil
}
