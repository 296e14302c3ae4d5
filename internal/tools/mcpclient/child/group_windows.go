package child

import (
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object, which ends its processes when troupe's handle to it closes.
type group struct{ job windows.Handle }

// startGroup puts cmd in a new group, and calls start to start it.
func startGroup(cmd *exec.Cmd, start func() error) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &group{job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
		err = start()
	}
	if err != nil {
		g.kill()
		return nil, err
	}
	// If it has exited already or may not join, Stop still kills the process itself.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	return g, nil
}

// terminate is not gentle, since Windows has no signal for it.
func (g *group) terminate() { _ = windows.TerminateJobObject(g.job, 1) }

func (g *group) kill() { _ = windows.CloseHandle(g.job) }

// HasReadInput waits until the process has read all that was written to it.
func (p *Process) HasReadInput() bool {
	_ = p.stdin.w.Sync() // flushing a pipe waits for its reader
	return true
}
