package localredis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	logName  = "redis.log"
	patience = 10 * time.Second // for a server to load its data, or to end
	poll     = 10 * time.Millisecond
)

// tether makes the shell become the server, and leaves a watcher that ends the
// process group when the shell's input closes. Only the sidecar holds the other
// end of that pipe, so this works after SIGKILL too, and unlike Linux's
// parent-death signal it works on macOS.
const tether = `umask 077
exec 3<&0
(read -r _ <&3; kill 0) >/dev/null 2>&1 &
exec "$@" 3<&- </dev/null`

// A process is one run of the server.
type process struct {
	cmd     *exec.Cmd
	tether  io.Closer
	logPath string
	exited  chan struct{}
}

// launch starts a server in dir, and waits until it answers under loadingName.
func launch(ctx context.Context, program, dir string) (*process, error) {
	p := &process{logPath: filepath.Join(dir, logName), exited: make(chan struct{})}
	output, err := claimLog(p.logPath)
	if err != nil {
		return nil, fmt.Errorf("start the private Redis in DOORSTEP_DATA_DIR: %w", err)
	}
	defer output.Close()

	p.cmd = exec.Command("/bin/sh", "-c", tether, "sh", program,
		"--port", "0", "--unixsocket", loadingName, "--unixsocketperm", "700",
		"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--loglevel", "warning")
	p.cmd.Dir = dir
	p.cmd.Env = append(os.Environ(), "LC_ALL=C") // Redis 7.2 exits if the locale is not installed
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of the reach of Ctrl-C
	p.tether, err = p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the private Redis: %w", err)
	}
	go func() {
		_ = p.cmd.Wait() // the outcome is in ProcessState; Wait also closes the tether
		close(p.exited)
	}()

	for !answers(filepath.Join(dir, loadingName)) {
		select {
		case <-ctx.Done():
			p.end()
			return nil, ctx.Err()
		case <-p.exited:
			return nil, p.failure()
		case <-time.After(poll):
		}
	}
	return p, nil
}

// run waits until the server dies, or ends it with ctx. It says which.
func (p *process) run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		p.end()
		return ctx.Err()
	case <-p.exited:
		return p.failure()
	}
}

// claimLog opens the file for a server's output, empty and locked. The server
// inherits the lock, so it is never started while an earlier one, perhaps of a
// sidecar that was just killed, can still write to the folder.
func claimLog(path string) (*os.File, error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(poll) {
		file, err := lock(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			continue
		}
		if err == nil {
			_ = file.Truncate(0) // failing that, the last line is still the last
		}
		return file, err
	}
	return nil, fmt.Errorf("an earlier server has not ended: stop the process that has %s open", path)
}

func answers(socket string) bool {
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	// Any error here shows as a missing reply.
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, "PING\r\n")
	reply, _ := bufio.NewReader(conn).ReadString('\n')
	return reply == "+PONG\r\n"
}

// end asks the server to stop, and kills it if it will not. Every write that it
// acknowledged is on disk either way.
func (p *process) end() {
	_ = p.tether.Close() // closed already if the server has just died
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.cmd.Process.Kill() // fails only if it has ended after all
		<-p.exited
	}
}

func (p *process) output() string {
	output, _ := os.ReadFile(p.logPath) // without it there is still the exit status
	return strings.TrimSpace(string(output))
}

func (p *process) hasCutItsFile() bool { return strings.Contains(p.output(), "Truncating the AOF") }

// failure says why a server that has exited did so, in its own last words.
func (p *process) failure() error {
	text := p.output()
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return fmt.Errorf("the private Redis ended (%s); the last line of %s is %q", p.cmd.ProcessState, p.logPath, lastLine)
}
