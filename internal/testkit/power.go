package testkit

import (
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// OnMains is an argument for a server that lets the test cut its power. It needs Linux.
const OnMains = "on mains"

//go:embed testdata/synced.c
var syncedSource string

// syncedLibrary returns the path of synced.c, built for preloading.
func syncedLibrary(tb testing.TB) string {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("power cuts are emulated only on Linux")
	}
	return built(tb, "synced.so", func(path string) error {
		cmd := exec.Command("cc", "-shared", "-fPIC", "-x", "c", "-o", path, "-")
		cmd.Stdin = strings.NewReader(syncedSource)
		return runTool(cmd)
	})
}

// CutPower kills a server that is [OnMains], and cuts its append-only files back to
// what it had synced.
func (r *Redis) CutPower() {
	r.tb.Helper()
	r.Kill()
	must(r.tb, filepath.Walk(r.dir, func(path string, file fs.FileInfo, err error) error {
		if err != nil || filepath.Ext(path) != ".aof" {
			return err
		}
		stat, _ := file.Sys().(*syscall.Stat_t)
		note, _ := os.ReadFile(filepath.Join(r.dir, fmt.Sprint("synced.", stat.Ino)))
		synced, _ := strconv.ParseInt(string(note), 10, 64) // without a note, nothing was
		return os.Truncate(path, min(synced, file.Size()))
	}))
}
