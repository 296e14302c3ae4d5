//go:build unix

package webtools

import (
	"os/exec"
	"syscall"
)

// runGroup runs cmd in a process group, which dies when cmd ends or is cancelled.
func runGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithTroupe(cmd.SysProcAttr)
	cmd.Cancel = func() error {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may be empty by now
		return cmd.Process.Kill()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() { _ = cmd.Cancel() }()
	return cmd.Wait()
}
