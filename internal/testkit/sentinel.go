package testkit

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// SentinelName is the name under which the Sentinels know their primary.
const SentinelName = "main"

// A Sentinel is a primary, its replicas and three Sentinels, which take a
// primary for dead after two seconds.
//
// Each data node announces the address of a relay in front of it, so that
// Partition can cut it off. A node's own Addr, URL and Client bypass the relay.
type Sentinel struct {
	// URL is in go-redis's form: redis://host:port?addr=…&master_name=….
	URL string
	// MinorityURL is the same for a client that Partition leaves with the primary.
	MinorityURL string

	Nodes     []*Redis // the first is the first primary
	Sentinels []*Redis

	tb        testing.TB
	announced map[*Redis]*Relay // to a data node, from all but the minority client
	minority  map[*Redis]*Relay // to a data node or Sentinel, from the minority client
}

// StartSentinel returns when a failover is possible. Args go to each data node.
func StartSentinel(tb testing.TB, replicas int, args ...string) *Sentinel {
	tb.Helper()
	s := &Sentinel{tb: tb, announced: map[*Redis]*Relay{}, minority: map[*Redis]*Relay{}}
	primary := s.startNode(args)
	primaryPort := portOf(s.announced[primary].Addr)
	for range replicas {
		s.startNode(append([]string{"--replicaof", loopback, primaryPort}, args...)).awaitReplication(primary)
	}

	var direct, relayed []string
	for range 3 {
		addr := FreeAddr(tb)
		config := TempFile(tb, fmt.Sprintf(sentinelConfig, portOf(addr), SentinelName, primaryPort))
		sentinel := startRedis(tb, addr, nil, []string{config, "--sentinel"})
		s.Sentinels = append(s.Sentinels, sentinel)
		s.minority[sentinel] = StartRelay(tb, addr)
		direct, relayed = append(direct, addr), append(relayed, s.minority[sentinel].Addr)
	}
	s.confineMinority()
	s.URL, s.MinorityURL = sentinelURL(direct), sentinelURL(relayed)

	for _, sentinel := range s.Sentinels {
		sentinel.await("the Sentinels to find each other and the replicas", func() bool {
			return strings.HasSuffix(sentinel.Info("master0"), fmt.Sprintf("slaves=%d,sentinels=3", replicas))
		})
	}
	return s
}

// confineMinority makes the Sentinels tell the minority client of its own relays,
// in place of the addresses that would take it round a partition. All reserved
// ports have five digits, so a reply keeps its length.
func (s *Sentinel) confineMinority() {
	var ports []string
	for server, relay := range s.minority {
		known := server.Addr
		if announced, ok := s.announced[server]; ok {
			known = announced.Addr
		}
		ports = append(ports, portOf(known), portOf(relay.Addr))
	}
	for _, sentinel := range s.Sentinels {
		s.minority[sentinel].Rewrite(ports...)
	}
}

const sentinelConfig = `bind 127.0.0.1
port %[1]s
sentinel monitor %[2]s 127.0.0.1 %[3]s 2
sentinel down-after-milliseconds %[2]s 2000
sentinel failover-timeout %[2]s 5000
sentinel parallel-syncs %[2]s 9
`

func sentinelURL(addrs []string) string {
	return "redis://" + addrs[0] + "?" + url.Values{"master_name": {SentinelName}, "addr": addrs[1:]}.Encode()
}

func (s *Sentinel) startNode(args []string) *Redis {
	s.tb.Helper()
	addr := FreeAddr(s.tb)
	announced := StartRelay(s.tb, addr)
	// Sentinel records a node's role in its config file, for the next start.
	node := startRedis(s.tb, addr, nil, slices.Concat(
		[]string{TempFile(s.tb, "")},
		dataArgs(portOf(addr), args),
		[]string{"--replica-announce-port", portOf(announced.Addr)},
	))
	node.Do("config", "rewrite")
	node.args = node.args[:1]
	s.Nodes = append(s.Nodes, node)
	s.announced[node], s.minority[node] = announced, StartRelay(s.tb, addr)
	return node
}

// Primary returns the node that most Sentinels name. It may be dead or cut off.
func (s *Sentinel) Primary() (primary *Redis) {
	s.tb.Helper()
	Eventually(s.tb, "the Sentinels to agree on a primary", func() bool {
		votes := map[string]int{}
		for _, sentinel := range s.Sentinels {
			addr, _ := sentinel.Client.Do(context.Background(), "sentinel", "get-master-addr-by-name", SentinelName).StringSlice()
			votes[strings.Join(addr, ":")]++
		}
		for node, relay := range s.announced {
			if votes[relay.Addr] > len(s.Sentinels)/2 {
				primary = node
			}
		}
		return primary != nil
	})
	return primary
}

// AwaitNewPrimary returns the node that has taken over from old.
func (s *Sentinel) AwaitNewPrimary(old *Redis) (primary *Redis) {
	s.tb.Helper()
	Eventually(s.tb, "a new primary", func() bool {
		primary = s.Primary()
		return primary != old && primary.Info("role") == "master"
	})
	return primary
}

// Failover forces one and returns the new primary. The old one goes on taking
// writes until the Sentinels demote it, some ten seconds later.
func (s *Sentinel) Failover() *Redis {
	s.tb.Helper()
	old := s.Primary()
	Eventually(s.tb, "a Sentinel to start a failover", func() bool {
		return s.Sentinels[0].Client.Do(context.Background(), "sentinel", "failover", SentinelName).Err() == nil
	})
	return s.AwaitNewPrimary(old)
}

// AwaitReplicas returns when every other node replicates the primary.
func (s *Sentinel) AwaitReplicas() {
	s.tb.Helper()
	Eventually(s.tb, "every replica to follow the primary", func() bool {
		replication := s.Primary().Client.Info(context.Background(), "replication").Val()
		return strings.Count(replication, "state=online") == len(s.Nodes)-1
	})
}

// Partition cuts the primary and the clients of MinorityURL off from the
// replicas, the Sentinels and all other clients, until Heal. It returns that primary.
func (s *Sentinel) Partition() *Redis {
	s.tb.Helper()
	primary := s.Primary()
	s.announced[primary].BlackHole()
	for server, relay := range s.minority {
		if server != primary {
			relay.BlackHole()
		}
	}
	return primary
}

// Heal ends a partition.
func (s *Sentinel) Heal() {
	s.tb.Helper()
	for _, relay := range s.announced {
		relay.Heal()
	}
	for _, relay := range s.minority {
		relay.Heal()
	}
}
