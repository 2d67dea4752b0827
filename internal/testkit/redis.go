package testkit

import (
	"context"
	"crypto/tls"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Redis is a real server. Kill, Freeze and Thaw come from its Process.
type Redis struct {
	*Process

	Addr string // host:port
	URL  string // redis://, or rediss:// under TLS
	// Client is the test's own connection. It follows a Restart, never retries a
	// command, and logs in if the server was started with --requirepass.
	Client *redis.Client

	tb   testing.TB
	dir  string
	args []string
	env  []string // beyond the test's own
}

// StartRedis starts a server that syncs every write to its append-only file. Args are
// further arguments, which win over the defaults: "--maxmemory", "4mb".
//
// The binary is the one that TEST_REDIS_SERVER names, or else redis-server or
// valkey-server from PATH.
func StartRedis(tb testing.TB, args ...string) *Redis {
	tb.Helper()
	addr := FreeAddr(tb)
	return startRedis(tb, addr, nil, dataArgs(portOf(addr), args))
}

// StartRedisTLS starts a server that speaks only TLS, with a certificate from
// ca, and demands one from each client unless args hold "--tls-auth-clients", "no".
func StartRedisTLS(tb testing.TB, ca *CA, args ...string) *Redis {
	tb.Helper()
	addr, cert := FreeAddr(tb), ca.Issue()
	return startRedis(tb, addr, ca.ClientConfig(), dataArgs("0", append([]string{
		"--tls-port", portOf(addr), "--tls-ca-cert-file", ca.File,
		"--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile,
	}, args...)))
}

// StartReplica starts a replica of r, and returns when it acknowledges writes.
func (r *Redis) StartReplica(args ...string) *Redis {
	r.tb.Helper()
	replica := StartRedis(r.tb, append([]string{"--replicaof", loopback, portOf(r.Addr)}, args...)...)
	replica.awaitReplication(r)
	return replica
}

func dataArgs(port string, extra []string) []string {
	return append([]string{
		"--port", port, "--bind", loopback, "--appendonly", "yes", "--appendfsync", "always", "--save", "",
		"--repl-diskless-sync", "no", // a diskless one waits for more replicas, and then for an acknowledgement
	}, extra...)
}

func startRedis(tb testing.TB, addr string, secure *tls.Config, args []string) *Redis {
	tb.Helper()
	options := &redis.Options{
		Addr: addr, TLSConfig: secure, Protocol: 2, DisableIdentity: true,
		MaxRetries: -1, DialerRetries: 1, ReadTimeout: Patience, ContextTimeoutEnabled: true,
	}
	if i := slices.Index(args, "--requirepass"); i >= 0 {
		options.Password = args[i+1]
	}
	r := &Redis{Addr: addr, URL: "redis://" + addr, Client: redis.NewClient(options), tb: tb, dir: TempDir(tb), args: args}
	if i := slices.Index(args, OnMains); i >= 0 {
		r.args = slices.Delete(slices.Clone(args), i, i+1)
		r.env = []string{"LD_PRELOAD=" + syncedLibrary(tb)}
	}
	if secure != nil {
		r.URL = "rediss://" + addr
	}
	r.start()
	tb.Cleanup(func() { _ = r.Client.Close() })
	return r
}

// Restart kills the server if it still runs, and starts it again on the same
// port and data. Settings changed by CONFIG SET are forgotten.
func (r *Redis) Restart() {
	r.tb.Helper()
	r.Kill()
	r.start()
}

func (r *Redis) start() {
	r.tb.Helper()
	cmd := exec.Command(RedisServer(r.tb), r.args...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), r.env...)
	r.Process = Start(r.tb, cmd)
	// The log is asked first because go-redis backs off after failed dials.
	r.await("Redis to listen", func() bool {
		log := r.Stdout()
		return strings.Contains(log, "Ready to accept connections") || strings.Contains(log, "+monitor")
	})
	r.await("Redis to answer", func() bool { return r.Info("run_id") != "" })
}

// Info returns one field of INFO, such as "role", or "" if the server is down.
func (r *Redis) Info(field string) string {
	_, rest, _ := strings.Cut(r.Client.Info(context.Background()).Val(), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// Do runs a command that must succeed.
func (r *Redis) Do(args ...any) *redis.Cmd {
	r.tb.Helper()
	cmd := r.Client.Do(context.Background(), args...)
	if err := cmd.Err(); err != nil {
		r.tb.Fatalf("%v on %s: %v", args, r.Addr, err)
	}
	return cmd
}

func (r *Redis) awaitReplication(primary *Redis) {
	r.tb.Helper()
	r.await("the replica to catch up", func() bool {
		replication := primary.Client.Info(context.Background(), "replication").Val()
		return r.Info("master_link_status") == "up" &&
			strings.Count(replication, "state=") == strings.Count(replication, "state=online")
	})
}

// RedisServer returns the path of the server binary that the tests run against.
func RedisServer(tb testing.TB) string {
	tb.Helper()
	names := []string{"redis-server", "valkey-server"}
	if name := os.Getenv("TEST_REDIS_SERVER"); name != "" {
		names = []string{name}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	tb.Fatalf("the tests need %s: `make test` installs Redis, or TEST_REDIS_SERVER can name a binary", strings.Join(names, " or "))
	return ""
}
