package localredis

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"

	"doorstep/internal/store/link"
)

// minFree is the space without which a server is not worth starting: it ends at the
// first write that does not fit.
const minFree = 1 << 20

var versionForm = regexp.MustCompile(`v=(\S+)`)

// Program returns the path of the server that [Start] would run.
func Program() (string, error) {
	problem := errors.New(
		"neither redis-server nor valkey-server is on PATH: install one (`apt-get install redis-server` or `brew install redis`), or set DOORSTEP_REDIS_URL",
	)
	for _, name := range []string{"redis-server", "valkey-server"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		output, _ := exec.Command(path, "--version").Output() // one that cannot run says why when it is started
		version := versionForm.FindSubmatch(output)
		if version == nil || !link.OlderThan(string(version[1]), 6, 2) {
			return path, nil
		}
		problem = fmt.Errorf(
			"%s is version %s, which is too old: install Redis 6.2 or later, or Valkey, or set DOORSTEP_REDIS_URL",
			path,
			version[1],
		)
	}
	return "", problem
}

// CheckDisk reports why a server could not write to dir, if that exists. It tries,
// since a quota does not show in a disk's free space.
func CheckDisk(dir string) error {
	file, err := os.CreateTemp(dir, "probe")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		_ = os.Remove(file.Name()) // at once, so that it cannot outlast the process
		_, err = file.Write(make([]byte, minFree))
		err = cmp.Or(err, file.Close())
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the disk of DOORSTEP_DATA_DIR (%s) cannot be written to: %w", dir, pathError.Err)
	}
	return err
}
