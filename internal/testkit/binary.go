package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

const settingPrefix = "DOORSTEP_"

// Settings are the sidecar's variables, named without their prefix: {"MODE": "store"}.
type Settings map[string]string

var builds sync.Map // by file name, a func() error that builds it once

// built returns the path of a file that is built once in a test process.
func built(tb testing.TB, name string, build func(path string) error) string {
	tb.Helper()
	path := filepath.Join(thisRun(tb).dir, name)
	once, _ := builds.LoadOrStore(name, sync.OnceValue(func() error { return build(path) }))
	result, _ := once.(func() error)
	must(tb, result())
	return path
}

// Binary returns the path of the program in cmd/name, with the race detector if the
// tests have it.
func Binary(tb testing.TB, name string) string {
	tb.Helper()
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return built(tb, name, func(path string) error {
		return runTool(exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", race), "-o", path, "doorstep/cmd/"+name))
	})
}

// Release returns what makes a command run Doorstep as it was at a commit. A copy of
// the source without git's history skips the test.
func Release(tb testing.TB, commit string) func(*exec.Cmd) {
	tb.Helper()
	if err := runTool(exec.Command("git", "cat-file", "-e", commit)); err != nil {
		tb.Skipf("the history has no release to build: %v", err)
	}
	const script = `mkdir "$2.src" && git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$2.src" &&
		go -C "$2.src" build -buildvcs=false -trimpath -o "$2" ./cmd/doorstep`
	path := built(tb, "doorstep-"+commit, func(path string) error {
		return runTool(exec.Command("sh", "-c", script, "sh", commit, path))
	})
	return func(cmd *exec.Cmd) { cmd.Path = path }
}

// packageDir is inside the module, wherever a test goes later.
var packageDir, _ = os.Getwd()

func runTool(cmd *exec.Cmd) error {
	var out output
	cmd.Dir, cmd.Stderr = packageDir, &out
	forking.Lock()
	err := cmd.Start()
	forking.Unlock()
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, &out)
	}
	return nil
}

// Command prepares `doorstep args…` for Start, in an empty folder and with no
// settings but those given. The caller may add input or other variables.
func Command(tb testing.TB, settings Settings, args ...string) *exec.Cmd {
	tb.Helper()
	cmd := exec.Command(Binary(tb, "doorstep"), args...)
	cmd.Dir = TempDir(tb)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, settingPrefix) })
	cmd.Env = append(cmd.Env,
		"GORACE=atexit_sleep_ms=0",
		// The private Redis is then the one under test, too.
		"PATH="+filepath.Dir(RedisServer(tb))+string(filepath.ListSeparator)+os.Getenv("PATH"),
	)
	for name, value := range settings {
		cmd.Env = append(cmd.Env, settingPrefix+name+"="+value)
	}
	return cmd
}

// Run runs `doorstep args…` to its end.
func Run(tb testing.TB, settings Settings, args ...string) Result {
	tb.Helper()
	return Start(tb, Command(tb, settings, args...)).Result()
}
