//go:build unix

package child

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript waits on a pipe that only troupe holds, so it wakes however troupe ends, and then
// ends its process group. The kernel's own death signal would reach only a direct child.
const guardScript = `trap '' TERM HUP INT; echo; read _; kill -s TERM 0; sleep 1; kill -s KILL 0`

// group is a process group, led by a guard unless the system has no shell.
type group struct {
	id    int
	guard *exec.Cmd
}

// startGroup puts cmd in a new group, and calls start to start it.
func startGroup(cmd *exec.Cmd, start func() error) (*group, error) {
	g := &group{guard: startGuard()}
	if g.guard != nil {
		g.id = g.guard.Process.Pid
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	if err := start(); err != nil {
		if g.guard != nil {
			g.kill()
		}
		return nil, err
	}
	if g.guard == nil {
		g.id = cmd.Process.Pid
	}
	return g, nil
}

func startGuard() *exec.Cmd {
	guard := exec.Command("/bin/sh", "-c", guardScript, "troupe-guard")
	guard.Env, guard.Dir = []string{"PATH=/usr/bin:/bin"}, "/"
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // guard keeps it open until Wait
		return nil
	}
	ready, err := guard.StdoutPipe()
	if err != nil || guard.Start() != nil {
		return nil
	}
	_, _ = ready.Read(make([]byte, 1)) // its trap is set
	return guard
}

func (g *group) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) }

func (g *group) kill() {
	_ = syscall.Kill(-g.id, syscall.SIGKILL)
	if g.guard != nil {
		_ = g.guard.Wait()
	}
}

// HasReadInput reports whether the process has read all that was written to it.
func (p *Process) HasReadInput() bool {
	unread := false
	if conn, err := p.stdin.r.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { // fails once the process is stopped
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			unread = n > 0
		})
	}
	return !unread
}
