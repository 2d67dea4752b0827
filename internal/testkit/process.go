package testkit

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// forking is held while a child starts, for until its exec a child shares every
// socket of this process and keeps a closed listener alive.
var forking sync.Mutex

// A run is what one test process leaves behind: a folder and a process group.
// The group's leader is a shell that waits for a pipe from this process to
// close, and then removes both, so even a killed test run leaves no child.
type run struct {
	dir      string
	group    int
	lifeline io.Closer // held so that the garbage collector does not close it
}

var startRun = sync.OnceValues(func() (*run, error) {
	dir, err := os.MkdirTemp("/tmp", "doorstep-test-")
	if err != nil {
		return nil, err
	}
	// An orphaned group with a frozen member is sent SIGHUP.
	reaper := exec.Command("/bin/sh", "-c", `trap '' HUP; read -r _; rm -rf "$0"; kill -s KILL 0`, dir)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := reaper.StdinPipe()
	if err != nil {
		return nil, err
	}
	forking.Lock()
	defer forking.Unlock()
	if err := reaper.Start(); err != nil {
		return nil, err
	}
	return &run{dir: dir, group: reaper.Process.Pid, lifeline: lifeline}, nil
})

func thisRun(tb testing.TB) *run {
	tb.Helper()
	r, err := startRun()
	must(tb, err)
	return r
}

// A Process is a child of the test.
type Process struct {
	tb             testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

// Start starts cmd and captures whichever of its outputs is not set. The process
// is killed when the test ends. A race report on its stderr fails the test, and
// a test that failed shows the end of its output.
func Start(tb testing.TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: thisRun(tb).group}
	cmd.WaitDelay = 5 * time.Second // a grandchild may hold the pipes open
	forking.Lock()
	err := cmd.Start()
	forking.Unlock()
	must(tb, err)
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(p.exited)
	}()
	tb.Cleanup(p.finish)
	return p
}

func (p *Process) finish() {
	p.Kill()
	if strings.Contains(p.Stderr(), "WARNING: DATA RACE") {
		p.tb.Errorf("%s reported a data race", p.cmd)
	}
	if p.tb.Failed() {
		p.tb.Logf("output of %s (pid %d):\n%s%s", p.cmd, p.PID(), lastLines(p.Stdout(), 60), lastLines(p.Stderr(), 200))
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written there so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Freeze suspends the process with SIGSTOP. Its sockets stay open.
func (p *Process) Freeze() {
	p.Signal(syscall.SIGSTOP)
	// Its threads run on for a moment after the signal.
	_, err := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	must(p.tb, err)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL and returns when the process has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code, which is -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.tb.Helper()
	Receive(p.tb, p.cmd.String()+" to exit", p.exited)
	return p.cmd.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// await is Eventually, but gives up at once if the process ends.
func (p *Process) await(what string, done func() bool) {
	p.tb.Helper()
	Eventually(p.tb, what, func() bool {
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			p.tb.Fatalf("%s ended (%s) while waiting for %s", p.cmd, p.cmd.ProcessState, what)
		}
		return false
	})
}

// A Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Result waits for the process to end.
func (p *Process) Result() Result {
	p.tb.Helper()
	code := p.Wait()
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Code: code}
}

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

func lastLines(text string, n int) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
