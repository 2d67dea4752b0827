package localredis_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"doorstep/internal/localredis"
	"doorstep/internal/testkit"
)

const sidecarDir = "LOCALREDIS_TEST_SIDECAR_DIR"

// TestMain lets the test binary stand in for a sidecar that can be signalled.
// It notes an interrupt in a file, and lives until its input closes.
func TestMain(m *testing.M) {
	dir := os.Getenv(sidecarDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	if _, err := localredis.Start(dir, zerolog.Nop()); err != nil {
		panic(err)
	}
	go func() {
		<-interrupts
		_ = os.WriteFile(filepath.Join(dir, "interrupted"), nil, 0o600)
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startSidecar(t *testing.T, dir string) (*os.Process, *redis.Client) {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), sidecarDir+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		input.Close()
		_ = cmd.Wait() // some tests kill it
		awaitStopped(t, dir)
	})
	var url string
	testkit.Eventually(t, "the sidecar's Redis", func() bool {
		url, err = localredis.URL(dir)
		return err == nil
	})
	client := connect(t, url)
	testkit.Eventually(t, "a PONG", func() bool { return client.Ping(t.Context()).Err() == nil })
	return cmd.Process, client
}

func start(t *testing.T, dir string) (*localredis.Server, *redis.Client) {
	t.Helper()
	server, err := localredis.Start(dir, zerolog.Nop())
	must(t, err)
	t.Cleanup(server.Stop)
	return server, connect(t, server.URL())
}

func connect(t *testing.T, url string) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(url)
	must(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	return client
}

func pid(t *testing.T, client *redis.Client) int {
	t.Helper()
	n, err := strconv.Atoi(client.InfoMap(t.Context(), "server").Item("Server", "process_id"))
	must(t, err)
	return n
}

func awaitStopped(t *testing.T, dir string) {
	t.Helper()
	testkit.Eventually(t, "Redis to stop", func() bool {
		_, err := localredis.URL(dir)
		return errors.Is(err, localredis.ErrNotRunning)
	})
}

func write(t *testing.T, client *redis.Client) {
	t.Helper()
	must(t, client.Set(t.Context(), "key", "kept", 0).Err())
}

func wantKept(t *testing.T, client *redis.Client) {
	t.Helper()
	if got, err := client.Get(t.Context(), "key").Result(); got != "kept" {
		t.Errorf("got %q, %v", got, err)
	}
}

func wantStartError(t *testing.T, dir string, parts ...string) {
	t.Helper()
	server, err := localredis.Start(dir, zerolog.Nop())
	if err == nil {
		server.Stop()
		t.Fatal("it started")
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestServerIsDurableAndPrivate(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testkit.TempDir(t), `a "b" $c?#%`)
	server, client := start(t, dir)
	write(t, client)
	for name, want := range map[string]string{"port": "0", "appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"} {
		if got := client.ConfigGet(t.Context(), name).Val()[name]; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	if url, err := localredis.URL(dir); url != server.URL() {
		t.Errorf("commands get %q, %v; want %q", url, err, server.URL())
	}

	server.Stop()
	if _, err := localredis.URL(dir); !errors.Is(err, localredis.ErrNotRunning) {
		t.Errorf("after Stop: %v", err)
	}
	_, client = start(t, dir)
	wantKept(t, client)
}

func TestKilledServerComesBackWithItsData(t *testing.T) {
	t.Parallel()
	_, client := start(t, testkit.TempDir(t))
	write(t, client)
	first := pid(t, client)
	must(t, syscall.Kill(first, syscall.SIGKILL))
	testkit.Eventually(t, "a restart", func() bool {
		return syscall.Kill(first, 0) != nil && client.Exists(t.Context(), "key").Err() == nil
	})
	wantKept(t, client)
}

func TestServerEndsWithAKilledSidecar(t *testing.T) {
	t.Parallel()
	dir := testkit.TempDir(t)
	sidecar, client := startSidecar(t, dir)
	write(t, client)
	wantStartError(t, dir, "another sidecar", dir)

	must(t, sidecar.Kill())
	awaitStopped(t, dir)
	_, client = start(t, dir)
	wantKept(t, client)
}

func TestStartWaitsForALeftoverServer(t *testing.T) {
	t.Parallel()
	dir := testkit.TempDir(t)
	// It stands in for a server that is slow to end, holding the log as one does.
	log, err := os.Create(filepath.Join(dir, "redis.log"))
	must(t, err)
	must(t, syscall.Flock(int(log.Fd()), syscall.LOCK_EX))
	leftover := exec.Command("/bin/sh", "-c", "sleep 0.5; : >ended")
	leftover.Dir, leftover.Stdout = dir, log
	must(t, leftover.Start())
	must(t, log.Close())

	start(t, dir)
	if _, err := os.Stat(filepath.Join(dir, "ended")); err != nil {
		t.Errorf("started beside the leftover: %v", err)
	}
	must(t, leftover.Wait())
}

func TestCtrlCDoesNotReachTheServer(t *testing.T) {
	t.Parallel()
	dir := testkit.TempDir(t)
	sidecar, client := startSidecar(t, dir)
	before := pid(t, client)
	if group, err := syscall.Getpgid(before); err != nil || group == sidecar.Pid {
		t.Errorf("Redis is in process group %d (%v), the sidecar in %d", group, err, sidecar.Pid)
	}
	must(t, syscall.Kill(-sidecar.Pid, syscall.SIGINT))
	testkit.Eventually(t, "the interrupt", func() bool {
		_, err := os.Stat(filepath.Join(dir, "interrupted"))
		return err == nil
	})
	if after := pid(t, client); after != before {
		t.Errorf("Redis was process %d and is %d", before, after)
	}
}

func TestDamagedDataIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	dir := testkit.TempDir(t)
	must(t, os.WriteFile(filepath.Join(dir, "appendonly.aof"), []byte("not an append-only file\n"), 0o600))
	for range 2 { // a failed start frees the folder, and does not replace the data
		wantStartError(t, dir, "redis.log", "-check-aof")
	}
}

func TestLongPathIsExplained(t *testing.T) {
	t.Parallel()
	wantStartError(t, filepath.Join(testkit.TempDir(t), strings.Repeat("x", 110)), "too long", "DOORSTEP_DATA_DIR")
}

func TestMissingServerIsExplained(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	wantStartError(t, testkit.TempDir(t), "install", "DOORSTEP_REDIS_URL")
}

func TestAWriteThatWasCutShortNeverTakesEffect(t *testing.T) {
	t.Parallel()
	dir := testkit.TempDir(t)
	server, client := start(t, dir)
	must(t, client.Set(t.Context(), "before", 1, 0).Err())
	server.Stop()
	files, _ := filepath.Glob(filepath.Join(dir, "appendonlydir", "*.incr.aof"))
	file, err := os.OpenFile(append(files, filepath.Join(dir, "appendonly.aof"))[0], os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = file.WriteString("*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$4\r\ntorn\r\n$1\r\n1\r\n*3\r\n$3\r\nSE")
	must(t, errors.Join(err, file.Close()))

	server, client = start(t, dir)
	must(t, client.Eval(t.Context(), "redis.call('SET', 'after', 1) return redis.call('SET', 'last', 1)", nil).Err())
	server.Stop()
	_, client = start(t, dir)
	if keys := slices.Sorted(slices.Values(client.Keys(t.Context(), "*").Val())); !slices.Equal(keys, []string{"after", "before", "last"}) {
		t.Errorf("it has %q", keys)
	}
}

func TestAnOldServerIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "redis-server"), []byte("#!/bin/sh\necho Redis server v=6.0.16 sha=0\n"), 0o700))
	t.Setenv("PATH", dir)
	if _, err := localredis.Start(dir, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), "version 6.0.16") {
		t.Error(err)
	}
}
