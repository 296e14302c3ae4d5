package webtools

import "syscall"

// dieWithTroupe has the kernel kill a command if troupe is killed.
func dieWithTroupe(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
