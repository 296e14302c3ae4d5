package webtools

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The go-landlock library restricts every thread of a process, and troupe may be a guest in
// someone else's. So this makes the three system calls itself, on one thread that it then discards.

const (
	readAccess = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	runAccess  = readAccess | unix.LANDLOCK_ACCESS_FS_EXECUTE
	fileAccess = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	workAccess = readAccess | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR
)

// systemPaths is what programs need in order to start. All of /usr would take in applications and their keys.
var systemPaths = []string{
	"/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/libexec",
	"/usr/local/bin", "/usr/local/lib", "/usr/share/zoneinfo", "/nix/store", "/etc/ld.so.cache", "/etc/localtime",
}

// alsoReads is what one program needs and cannot be made to print, as cat could.
func alsoReads(program string) []string {
	switch program {
	case "whoami":
		return []string{"/etc/passwd", "/etc/nsswitch.conf"}
	case "df", "uptime":
		return []string{"/proc", "/run/utmp"}
	}
	return nil
}

func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// runConfined runs cmd so that it reaches only cmd.Dir, if the kernel has Landlock.
func runConfined(cmd *exec.Cmd, landlock int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return onSpareThread(func() error {
		if landlock > 0 {
			if err := confineThread(cmd, landlock); err != nil {
				return fmt.Errorf("cannot confine it: %w", err)
			}
		}
		return runGroup(cmd)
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

// restrictions returns everything that a version of Landlock can deny.
func restrictions(version int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1}
	for since, added := range map[int]unix.LandlockRulesetAttr{
		2:  {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER},
		3:  {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_TRUNCATE},
		4:  {Handled_access_net: unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP},
		5:  {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV},
		6:  {Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL},
		9:  {Handled_access_fs: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
		10: {Handled_access_net: unix.LANDLOCK_ACCESS_NET_BIND_UDP | unix.LANDLOCK_ACCESS_NET_CONNECT_SEND_UDP},
	} {
		if version >= since {
			attr.Handled_access_fs |= added.Handled_access_fs
			attr.Handled_access_net |= added.Handled_access_net
			attr.Scoped |= added.Scoped
		}
	}
	return attr
}

func confineThread(cmd *exec.Cmd, version int) error {
	attr := restrictions(version)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	for access, paths := range map[uint64][]string{
		runAccess:  slices.Concat(systemPaths, []string{cmd.Path}),
		readAccess: alsoReads(cmd.Args[0]),
		workAccess: {cmd.Dir, os.DevNull},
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
	return nil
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
