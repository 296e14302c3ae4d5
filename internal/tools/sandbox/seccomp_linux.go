package sandbox

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock knows TCP from version 4, Unix sockets from 9 and UDP from 10, and no other protocol. So
// socket(2) itself is filtered, which holds on every kernel. Unix sockets are refused even with the
// network on, because a daemon behind one, such as Docker's, would open any file for the program.

// auditArch returns how seccomp names this processor's system calls, or zero if the filter does not know them.
func auditArch() uint32 {
	return map[string]uint32{
		"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64,
	}[runtime.GOARCH]
}

func socketFilter(network bool) []unix.SockFilter {
	const (
		numberAt, archAt, familyAt = 0, 4, 16 // in struct seccomp_data
		firstX32Call               = 1 << 30

		allowed = unix.SECCOMP_RET_ALLOW
		denied  = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
		absent  = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	)
	var filter []unix.SockFilter
	load := func(offset uint32) {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
	}
	answer := func(verdict uint32) {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: verdict})
	}
	answerIf := func(test uint16, value, verdict uint32) {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: 1})
		answer(verdict)
	}
	answerUnless := func(value, verdict uint32) {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: 1})
		answer(verdict)
	}

	load(archAt)
	answerUnless(auditArch(), unix.SECCOMP_RET_KILL_PROCESS) // another instruction set has other numbers
	load(numberAt)
	answerIf(unix.BPF_JGE, firstX32Call, absent)
	answerIf(unix.BPF_JEQ, unix.SYS_IO_URING_SETUP, absent) // a ring opens sockets with no system call
	answerUnless(unix.SYS_SOCKET, allowed)
	if network {
		load(familyAt)
		answerIf(unix.BPF_JEQ, unix.AF_INET, allowed)
		answerIf(unix.BPF_JEQ, unix.AF_INET6, allowed)
		answerIf(unix.BPF_JEQ, unix.AF_NETLINK, allowed) // the resolver lists the interfaces by it
	}
	answer(denied)
	return filter
}

// filterSockets applies the filter to the calling thread.
func filterSockets(network bool) error {
	filter := socketFilter(network)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
