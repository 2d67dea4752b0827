package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A topology starts Redis and points Doorstep's settings at it.
type topology func(context.Context, *trial) error

func singleRedis(ctx context.Context, t *trial) (err error) {
	if t.redis, err = t.startRedis(ctx, ""); err != nil {
		return err
	}
	t.storeAddress = t.redis.Options().Addr
	t.set("REDIS_URL=redis://" + t.storeAddress)
	t.matchDurability()
	return nil
}

// matchDurability has Doorstep promise as much as the peers do, on primaries with no replica.
func (t *trial) matchDurability() {
	if !t.work.fsync && !t.work.waitsForDisk {
		t.set("DURABILITY=local")
	}
}

// sentinelRedis is a primary, one replica and one Sentinel.
func sentinelRedis(ctx context.Context, t *trial) (err error) {
	if t.redis, err = t.startRedis(ctx, "repl-diskless-sync-delay 0"); err != nil {
		return err
	}
	primary := loopback + " " + port(t.redis.Options().Addr)
	if _, err := t.startRedis(ctx, "replicaof "+primary); err != nil {
		return err
	}
	// The primary streams to a new replica only after its first acknowledgement, up to a second later.
	err = eventually(ctx, func() error {
		wait := redis.NewIntCmd(ctx, "wait", 1, 10)
		_, err := t.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Incr(ctx, "replicated")
			return pipe.Process(ctx, wait)
		})
		if err == nil && wait.Val() == 0 {
			return errors.New("the Redis replica does not keep up")
		}
		return err
	})
	if err != nil {
		return err
	}
	sentinel, err := t.startRedisServer(ctx, "sentinel monitor bench "+primary+" 1", "--sentinel")
	if err != nil {
		return err
	}
	t.set("REDIS_MODE=sentinel", "REDIS_URL=redis://"+sentinel.Options().Addr+"?master_name=bench")
	return nil
}

// clusterRedis is three primaries. It needs Redis 7.
func clusterRedis(ctx context.Context, t *trial) error {
	const shards, slots = 3, 16384
	buses, err := freeAddresses(ctx, shards)
	if err != nil {
		return err
	}
	nodes := make([]*redis.Client, shards)
	for i, bus := range buses {
		if nodes[i], err = t.startRedis(ctx, "cluster-enabled yes\ncluster-port "+port(bus)); err != nil {
			return err
		}
		err = errors.Join(
			nodes[i].ClusterAddSlotsRange(ctx, i*slots/shards, (i+1)*slots/shards-1).Err(),
			nodes[i].Do(ctx, "cluster", "meet", loopback, port(nodes[0].Options().Addr), port(buses[0])).Err())
		if err != nil {
			return err
		}
	}
	t.redis = nodes[0]
	t.set("REDIS_MODE=cluster", "REDIS_URL=redis://"+t.redis.Options().Addr)
	t.matchDurability()
	return eventually(ctx, func() error {
		for _, node := range nodes {
			if info, err := node.ClusterInfo(ctx).Result(); textAfter(info, "cluster_state") != "ok" {
				return errors.Join(errors.New("the Cluster did not form"), err)
			}
		}
		return nil
	})
}

// startRedis leaves Redis on its defaults, but for the append-only file in place of snapshots.
func (t *trial) startRedis(ctx context.Context, config string) (*redis.Client, error) {
	fsync := "everysec"
	if t.work.fsync {
		fsync = "always"
	}
	return t.startRedisServer(ctx, fmt.Sprintf("save \"\"\nappendonly yes\nappendfsync %s\n%s", fsync, config))
}

func (t *trial) startRedisServer(ctx context.Context, config string, args ...string) (*redis.Client, error) {
	addresses, err := freeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(t.dir, "redis")
	if err != nil {
		return nil, err
	}
	address, file := addresses[0], dir+"/redis.conf"
	if err := os.WriteFile(file, fmt.Appendf(nil, "bind %s\nport %s\ndir %q\n%s\n", loopback, port(address), dir, config), 0o600); err != nil {
		return nil, err
	}
	server, err := t.start(ctx, address, command(ctx, nil, t.programs[redisServer], append([]string{file}, args...)...))
	if err != nil {
		return nil, err
	}
	t.stores = append(t.stores, server)
	client := redis.NewClient(&redis.Options{Addr: address, ReadTimeout: startTimeout})
	t.closeAtEnd(client)
	return client, nil
}

func (t *trial) redisInfo(ctx context.Context, field string) (float64, error) {
	info, err := t.redis.Info(ctx).Result()
	if err != nil {
		return 0, err
	}
	return numberAfter(info, field+":")
}

// slowlogFloor is the shortest script that watchScripts can see.
const slowlogFloor = 250 * time.Microsecond

func (t *trial) watchScripts(ctx context.Context) error {
	return errors.Join(
		t.redis.ConfigSet(ctx, "slowlog-log-slower-than", fmt.Sprint(slowlogFloor.Microseconds())).Err(),
		t.redis.ConfigSet(ctx, "slowlog-max-len", "1000000").Err())
}

// recordScripts empties SLOWLOG into the figures. Its times are by the clock,
// so they include any wait for a core.
func (t *trial) recordScripts(ctx context.Context) error {
	entries, err := t.redis.SlowLogGet(ctx, -1).Result()
	if err != nil {
		return err
	}
	longest := slowlogFloor
	for _, entry := range entries {
		if strings.HasPrefix(strings.ToLower(entry.Args[0]), "eval") {
			longest = max(longest, entry.Duration)
		}
	}
	t.figures[longestScript] = max(t.figures[longestScript], longest.Seconds())
	return t.redis.Do(ctx, "slowlog", "reset").Err()
}
