// Package localredis runs the private Redis of a sidecar that was given no
// other: a real server, reachable only by a unix socket in its data folder.
package localredis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"doorstep/internal/wait"
)

const (
	socketName = "redis.sock"
	// A server starts under loadingName, so that nothing writes to it before its data is sound.
	loadingName  = "load.sock"
	restartDelay = 500 * time.Millisecond
)

// ErrNotRunning is the error of URL when no server is using the folder.
var ErrNotRunning = errors.New("no private Redis is running")

// A Server is a supervised Redis. It is restarted if it dies, and ends when
// this process does, by whatever means.
type Server struct {
	program string
	socket  string
	log     zerolog.Logger

	stop        context.CancelFunc
	supervising sync.WaitGroup
}

// Start runs a server on the data in dir, creating dir if need be.
func Start(dir string, log zerolog.Logger) (*Server, error) {
	program, err := Program()
	if err != nil {
		return nil, err
	}
	socket, err := socketPath(dir)
	if err != nil {
		return nil, err
	}
	folder, err := claimFolder(filepath.Dir(socket))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{program: program, socket: socket, log: log, stop: stop}
	started := make(chan error, 1)
	s.supervising.Go(func() {
		s.supervise(ctx, started)
		if err := release(folder); err != nil {
			log.Error().Err(err).Msg("could not unlock DOORSTEP_DATA_DIR")
		}
	})
	select {
	case err = <-started:
	case <-time.After(patience): // it is loading a large data set, and is left to finish
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// URL is the server's unix:// address.
func (s *Server) URL() string { return socketURL(s.socket) }

// Stop ends the server and frees its folder. Further calls do nothing.
func (s *Server) Stop() {
	s.stop()
	s.supervising.Wait()
}

// URL is the address of the server that a sidecar runs in dir. It starts none.
func URL(dir string) (string, error) {
	socket, err := socketPath(dir)
	if err != nil {
		return "", err
	}
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return "", fmt.Errorf(
			"%w in %s: start `doorstep serve`, or set DOORSTEP_DATA_DIR or DOORSTEP_REDIS_URL as it is set for the sidecar",
			ErrNotRunning,
			filepath.Dir(socket),
		)
	}
	if err != nil {
		return "", fmt.Errorf("reach the private Redis: %w", err)
	}
	return socketURL(socket), conn.Close()
}

// supervise keeps a server running until ctx ends. It sends the outcome of the first start.
func (s *Server) supervise(ctx context.Context, started chan<- error) {
	p, err := s.load(ctx)
	started <- err
	for logged := ""; ; {
		if err == nil {
			err = p.run(ctx)
			_ = os.Remove(s.socket) // a socket that is left refuses connections
			logged = ""
		}
		if !wait.Sleep(ctx, restartDelay) {
			return
		}
		if err.Error() != logged {
			logged = err.Error()
			s.log.Error().Err(err).Msg("restarting the private Redis")
		}
		p, err = s.load(ctx)
	}
}

// load returns a server that has loaded its data and listens on the socket.
//
// Redis cuts a torn file back to its last whole command. If that leaves a MULTI open,
// the half transaction would be completed by the next writes, and take effect at a
// later load. So a server that has cut its file is started again, until it cuts no more.
func (s *Server) load(ctx context.Context) (*process, error) {
	dir := filepath.Dir(s.socket)
	if err := CheckDisk(dir); err != nil {
		return nil, err
	}
	for {
		p, err := launch(ctx, s.program, dir)
		if err != nil {
			return nil, err
		}
		if p.hasCutItsFile() {
			s.log.Warn().Msg("the private Redis has dropped a write that was cut short, and never acknowledged")
			p.end()
			continue
		}
		if err := os.Rename(filepath.Join(dir, loadingName), s.socket); err != nil {
			p.end()
			return nil, err
		}
		return p, nil
	}
}

func socketPath(dir string) (string, error) {
	socket, err := filepath.Abs(filepath.Join(dir, socketName))
	if err != nil {
		return "", fmt.Errorf("find the data folder: %w", err)
	}
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(socket) > limit {
		return "", fmt.Errorf(
			"%s is too long for a unix socket (%d bytes, at most %d): set DOORSTEP_DATA_DIR to a shorter path",
			socket,
			len(socket),
			limit,
		)
	}
	return socket, nil
}

func socketURL(socket string) string {
	return (&url.URL{Scheme: "unix", Path: socket}).String()
}

// claimFolder keeps other sidecars out of dir until release.
func claimFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create DOORSTEP_DATA_DIR: %w", err)
	}
	folder, err := lock(dir, os.O_RDONLY)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf(
			"another sidecar is using %s: stop it, give this one its own DOORSTEP_DATA_DIR, or let both share a Redis through DOORSTEP_REDIS_URL",
			dir,
		)
	}
	return folder, err
}

// lock opens path with an exclusive lock, or fails with EWOULDBLOCK. The kernel
// drops the lock once every process that has the file open has ended.
func lock(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return file, nil
}

// release unlocks at once. Closing alone would leave the lock with any child
// that is between fork and exec.
func release(file *os.File) error {
	return errors.Join(syscall.Flock(int(file.Fd()), syscall.LOCK_UN), file.Close())
}
