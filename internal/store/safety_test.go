package store_test

import (
	"strings"
	"testing"

	"doorstep/internal/store"
	"doorstep/internal/store/link"
	"doorstep/internal/testkit"
)

func TestDurabilityRefusesAnUnsafeRedisAndNamesTheFix(t *testing.T) {
	t.Parallel()
	noAOF, evicts := []string{"--appendonly", "no"}, []string{"--maxmemory-policy", "allkeys-lru"}
	for _, c := range []struct {
		durability link.Durability
		redis      []string
		fix        string // empty if it is safe
	}{
		{link.DurabilityAuto, nil, ""},
		{link.DurabilityAuto, []string{"--maxmemory-policy", "volatile-lru"}, ""},
		{link.DurabilityAuto, noAOF, "appendonly yes"},
		{link.DurabilityAuto, evicts, "noeviction"},
		{link.DurabilityLocal, noAOF, "appendonly yes"},
		{link.DurabilityReplica, nil, "replica"},
		{link.DurabilityFsync, []string{"--appendfsync", "always"}, ""},
		{link.DurabilityFsync, noAOF, "appendonly yes"},
		{link.DurabilityFsync, []string{"--appendfsync", "everysec"}, ""},
		{link.DurabilityAuto, []string{"--appendfsync", "no"}, "appendfsync always"},
		{link.DurabilityLocal, []string{"--appendfsync", "no"}, ""},
		{link.DurabilityNone, noAOF, ""},
		{link.DurabilityNone, evicts, "noeviction"},
	} {
		t.Run(string(c.durability)+strings.Join(c.redis, " "), func(t *testing.T) {
			t.Parallel()
			redis := testkit.StartRedis(t, c.redis...)
			err := put(open(t, connect(t, redis.URL, c.durability), store.Options{}), arrival("m", ""))
			if (err == nil) != (c.fix == "") || err != nil && !strings.Contains(err.Error(), c.fix) {
				t.Errorf("Enqueue = %v, want the fix %q", err, c.fix)
			}
		})
	}
}

func hasWaitAOF(t *testing.T, redis *testkit.Redis) bool {
	return redis.Info("valkey_version") == "" && redis.Client.Do(t.Context(), "WAITAOF", 0, 0, 1).Err() == nil
}

func TestFsyncWithoutWaitAOFNeedsToSeeTheSettings(t *testing.T) {
	t.Parallel()
	redis := testkit.StartRedis(t, "--appendfsync", "everysec")
	if hasWaitAOF(t, redis) {
		t.Skip("this Redis has WAITAOF")
	}
	redis.Do("ACL", "SETUSER", "default", "-config")
	err := put(open(t, connect(t, redis.URL, link.DurabilityFsync), store.Options{}), arrival("m", ""))
	if err == nil || !strings.Contains(err.Error(), "allow CONFIG GET") {
		t.Errorf("Enqueue = %v", err)
	}
}

func TestFsyncWaitsForWaitAOF(t *testing.T) {
	t.Parallel()
	redis := testkit.StartRedis(t, "--appendfsync", "everysec")
	if !hasWaitAOF(t, redis) {
		t.Skip("this Redis has no WAITAOF to trust")
	}
	queue := open(t, connect(t, redis.URL, link.DurabilityFsync), store.Options{})
	must(t, put(queue, arrival("synced", "")))
	redis.Do("ACL", "SETUSER", "default", "-waitaof")
	if put(queue, arrival("not synced", "")) == nil {
		t.Error("a write was acknowledged that nothing had confirmed")
	}
}

func TestARedisThatComesBackUnsafeIsNoticedBeforeTheNextAcknowledgement(t *testing.T) {
	t.Parallel()
	r := newRig(t, store.Options{})
	r.enqueue(arrival("safe", ""))
	r.redis.Do("CONFIG", "SET", "appendonly", "no")
	r.redis.Do("CLIENT", "KILL", "TYPE", "normal")
	if put(r.Queue, arrival("unsafe", "")) == nil {
		t.Error("a message was acknowledged on a new connection that nobody had inspected")
	}
}

func TestOnceReplicatedAStoreWaitsForAReplica(t *testing.T) {
	t.Parallel()
	primary := testkit.StartRedis(t)
	first, second := primary.StartReplica(), primary.StartReplica()
	options := store.Options{Limits: store.Limits{DedupWindow: testkit.Patience}}
	queue := open(t, connect(t, primary.URL, link.DurabilityAuto), options)
	must(t, queue.Problem())

	first.Freeze()
	e := arrival("m", "")
	e.DedupKey = "key"
	must(t, put(queue, e))
	if n := second.Client.HLen(t.Context(), prefix+"bodies").Val(); n != 1 {
		t.Fatalf("the replica that is left has %d messages", n)
	}
	second.Freeze()
	again := arrival("m", "")
	again.DedupKey = e.DedupKey
	if put(queue, again) == nil {
		t.Error("a duplicate was acknowledged with no replica to confirm it")
	}

	first.Kill()
	second.Kill()
	testkit.Eventually(t, "the primary to be alone", func() bool { return primary.Info("connected_slaves") == "0" })
	if put(open(t, connect(t, primary.URL, link.DurabilityAuto), options), arrival("m", "")) == nil {
		t.Error("a new sidecar forgot that the primary has had replicas")
	}
	must(t, put(open(t, connect(t, primary.URL, link.DurabilityLocal), options), arrival("m", "")))
}
