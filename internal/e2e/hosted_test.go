package e2e_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"doorstep/internal/message"
	"doorstep/internal/store"
	"doorstep/internal/testkit"
	"doorstep/internal/testkit/storekit"
)

// These give a real Redis the ways of hosted ones.

// disguisedFleet reaches its Redis through a relay that rewrites texts in replies.
func disguisedFleet(t *testing.T, server *testkit.Redis, oldAndNew ...string) *fleet {
	t.Helper()
	relay := testkit.StartRelay(t, server.Addr)
	relay.Rewrite(oldAndNew...)
	return fleetOn(t, server, nil, testkit.Settings{"REDIS_URL": "redis://" + relay.Addr, "MODE": "store"})
}

func TestRedisBefore62IsRefusedByName(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t)
	version := "redis_version:" + server.Info("redis_version")
	old := fmt.Sprintf("%-*s", len(version), "redis_version:6.0.9")
	s := disguisedFleet(t, server, version, old, "valkey_version", "xalkey_version").start()
	wantOutcome(t, s.Run("check"), 1, `version 6\.0\.9 *, and Doorstep needs 6\.2`)
	requireUnavailable(t, s.Push("/", "refused"))
}

func TestAScriptThatRedisRefusesIsLoggedAndCounted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, nil, testkit.Settings{"MODE": "store"})
	f.redis.Do("ACL", "SETUSER", "default", "-zmscore")
	s := f.start()
	f.queue(s, "never settled")
	if line := s.WaitLog("Redis refuses"); line["level"] != "error" || s.Metric("doorstep_faults_total", `kind="refused"`) == 0 {
		t.Errorf("the log says %v, or nothing was counted", line)
	}
}

func TestReplicasWithoutAnAppendOnlyFileGetAWarning(t *testing.T) {
	t.Parallel()
	f := fleetOn(t, testkit.StartRedis(t, "--appendonly", "no"), nil, testkit.Settings{"SERVICE": "mistyped"})
	f.redis.StartReplica()
	wantOutcome(t, testkit.Run(t, withLoopback(f.settings), "check"), 0, `warning +redis .*empties its replicas`)
	if keys := f.redis.Client.Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("check left %q", keys)
	}
}

func withLoopback(settings testkit.Settings) testkit.Settings {
	settings = maps.Clone(settings)
	settings["LISTEN"] = "127.0.0.1:0"
	return settings
}

func TestAShortINFOIsNoBarToDurability(t *testing.T) {
	t.Parallel()
	for _, durability := range []string{"auto", "replica", "fsync"} {
		t.Run(durability, func(t *testing.T) {
			t.Parallel()
			f := disguisedFleet(t, testkit.StartRedis(t), "connected_slaves", "xonnected_slaves", "aof_enabled", "xof_enabled")
			replica := f.redis.StartReplica()
			s := f.start(testkit.Settings{"DURABILITY": durability})
			f.storesAndDelivers(s)
			if durability == "replica" {
				replica.Kill()
				requireUnavailable(t, s.Push("/", "unconfirmed"))
			}
		})
	}
}

func TestAnUnknownEvictionPolicyIsRefused(t *testing.T) {
	t.Parallel()
	s := disguisedFleet(t, testkit.StartRedis(t), "maxmemory_policy:noeviction", "maxmemory_policy:eviction\r\n").start()
	wantOutcome(t, s.Run("check"), 1, `policy "eviction" can delete messages`)
	requireUnavailable(t, s.Push("/", "refused"))
}

func TestAClusterMayAnnounceAddressesThatItsCertificateLacks(t *testing.T) {
	t.Parallel()
	ca := testkit.NewCA(t)
	server := testkit.StartRedisTLS(t, ca, "--tls-auth-clients", "no", "--cluster-enabled", "yes", "--tls-cluster", "yes",
		"--cluster-announce-ip", "127.0.0.2", "--bind", "127.0.0.1", "127.0.0.2")
	server.Client.ClusterAddSlotsRange(t.Context(), 0, 16383)
	f := fleetOn(t, server, nil, testkit.Settings{"REDIS_MODE": "cluster", "REDIS_CA_FILE": ca.File, "MODE": "store"})
	f.storesAndDelivers(f.start(testkit.Settings{"REDIS_URL": strings.Replace(server.URL, "127.0.0.1", "localhost", 1)}))

	neither := f.start(testkit.Settings{"REDIS_URL": strings.Replace(server.URL, "127.0.0.1", "127.0.0.2", 1)})
	wantOutcome(t, neither.Run("check"), 1, "certificate")
}

func TestNoCommandHasOver3999Arguments(t *testing.T) {
	t.Parallel()
	const count = 2000
	server := testkit.StartRedis(t, "--slowlog-log-slower-than", "0", "--slowlog-max-len", "1000000")
	f := fleetOn(t, server, nil, testkit.Settings{"MAX_AGE": "1ms", "ARCHIVE": "1h", "MAX_ARCHIVE": "1GiB"})
	secret := func(_ int, a *store.Arrival) {
		a.Message.Target, a.Message.Header = []byte("/?token=t"), message.Header("Cookie: c\r\n")
	}
	f.stockAtOnce(count, secret)

	// The largest batch: each is archived, and dead.
	limits := store.Limits{Archive: time.Hour, MaxArchive: 1 << 30, Secrets: message.Secrets{Headers: []string{"Cookie"}, Params: []string{"token"}}}
	queue, _ := f.openQueue(store.Options{Role: store.Command, Limits: limits})
	batch := make([]*store.Arrival, store.MaxBatch)
	for i := range batch {
		batch[i] = storekit.Dead("")
		secret(i, batch[i])
	}
	if err := storekit.Enqueue(queue, batch...); err != nil {
		t.Fatal(err)
	}
	f.app.Stop()
	s := f.start()
	f.awaitLetters(count + store.MaxBatch)
	s.Stop()
	f.operate("dlq", "redrive")
	f.operate("replay", "--from", "1h")

	commands, _ := server.Client.SlowLogGet(t.Context(), -1).Result()
	most := 0
	for _, command := range commands {
		// The log keeps 31 arguments, and then says how many more there were.
		more := 0
		_, _ = fmt.Sscanf(command.Args[len(command.Args)-1], "... (%d more", &more)
		most = max(most, len(command.Args)+more)
	}
	if most < store.MaxBatch || most > 3999 {
		t.Errorf("the longest of %d commands had %d arguments", len(commands), most)
	}
}

func TestSentinelsMayShareThePrimarysPassword(t *testing.T) {
	t.Parallel()
	group := testkit.StartSentinel(t, 1)
	for _, sentinel := range group.Sentinels {
		sentinel.Do("SENTINEL", "SET", testkit.SentinelName, "auth-pass", "shared")
		sentinel.Do("SENTINEL", "CONFIG", "SET", "sentinel-pass", "shared")
		sentinel.Do("ACL", "SETUSER", "default", "resetpass", ">shared")
	}
	for _, node := range group.Nodes {
		node.Do("CONFIG", "SET", "masterauth", "shared")
		node.Do("CONFIG", "SET", "requirepass", "shared")
	}
	f := fleetOn(t, group.Nodes[0], nil, testkit.Settings{
		"REDIS_MODE": "sentinel", "REDIS_URL": group.URL, "REDIS_PASSWORD_FILE": testkit.TempFile(t, "shared\n"), "MODE": "store",
	})
	f.storesAndDelivers(f.start())

	f.settings["REDIS_URL"] = strings.Replace(group.URL, testkit.SentinelName, "mymaster", 1)
	wantOutcome(t, testkit.Run(t, withLoopback(f.settings), "check"), 1, `no primary named "mymaster"`)
}
