package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The go-landlock library restricts every thread of a process, and troupe may be a guest in
// someone else's. So this makes the system calls itself, on one thread that it then discards.

const (
	readAccess  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR | unix.LANDLOCK_ACCESS_FS_EXECUTE
	writeAccess = readAccess | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR
	// fileAccess is the rights that a file can have. The others are a folder's.
	fileAccess = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// systemPaths is what programs need in order to start. All of /usr would take in applications and their keys.
var systemPaths = []string{
	"/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec",
	"/usr/include", "/usr/local/bin", "/usr/local/lib", "/usr/share/zoneinfo", "/nix/store",
	"/etc/ld.so.cache", "/etc/localtime", "/etc/ssl/openssl.cnf", "/dev/zero", "/dev/random", "/dev/urandom",
}

// networkPaths is what programs need in order to find a host and to trust it.
var networkPaths = []string{
	"/etc/resolv.conf", "/etc/hosts", "/etc/host.conf", "/etc/nsswitch.conf", "/etc/gai.conf", "/etc/services",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
}

// Version returns the kernel's version of Landlock, or zero if there is no sandbox here.
func Version() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || auditArch() == 0 {
		return 0
	}
	return int(version)
}

// Do calls start on a thread that is held to the policy, as is every process that start starts.
// A path that does not exist stays denied.
//
// No program may make a symbolic link: troupe, or its user, would later follow it from outside the sandbox.
func (p Policy) Do(start func() error) error {
	version := Version()
	if version == 0 {
		return Enforceable(version)
	}
	return onSpareThread(func() error {
		if err := p.confineThread(version); err != nil {
			return fmt.Errorf("the kernel refused its sandbox: %w", err)
		}
		return start()
	})
}

// onSpareThread calls fn on a thread that ends when fn returns.
func onSpareThread(fn func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the main thread never ends: hold it, and take another
			defer runtime.UnlockOSThread()
			done <- onSpareThread(fn)
			return
		}
		done <- fn()
	}()
	return <-done
}

// restrictions returns everything that a version of Landlock can deny, but for the network, which seccomp guards.
func restrictions(version int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1}
	for since, added := range map[int]unix.LandlockRulesetAttr{
		2: {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER},
		3: {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_TRUNCATE},
		5: {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV},
		6: {Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL},
		9: {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
	} {
		if version >= since {
			attr.Handled_access_fs |= added.Handled_access_fs
			attr.Scoped |= added.Scoped
		}
	}
	return attr
}

func (p Policy) confineThread(version int) error {
	attr := restrictions(version)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	if p.Network {
		p = p.Reading(networkPaths...)
	}
	for access, paths := range map[uint64][]string{
		readAccess:  slices.Concat(systemPaths, p.Read),
		writeAccess: slices.Concat(p.Write, []string{os.DevNull}),
	} {
		for _, path := range paths {
			if err := allow(ruleset, path, access&attr.Handled_access_fs); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Under root, date could otherwise set the clock.
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return filterSockets(p.Network)
}

func allow(ruleset uintptr, path string, access uint64) error {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return nil // systems differ, and what is left out stays denied
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.IsDir() {
		access &= fileAccess
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(file.Fd())}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH,
		uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
