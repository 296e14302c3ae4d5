package code

import "syscall"

// executable is the binary that is running, even if an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// dropAccess leaves the process unable to open a file or a socket, should a fault in the engine
// let a script try.
func dropAccess() error { return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{}) }
