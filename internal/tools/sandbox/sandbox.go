// Package sandbox confines the programs that troupe starts: the shell tool's commands, and stdio servers.
//
// On Linux, Landlock guards files and seccomp guards sockets. Other systems have no sandbox.
package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// Policy is what a program may reach, beside the system's own programs and libraries.
type Policy struct {
	Read    []string // files and folders that it may read and run
	Write   []string // and those that it may also change
	Network bool
}

// Reading returns the policy with more paths to read.
func (p Policy) Reading(paths ...string) Policy {
	p.Read = slices.Concat(p.Read, paths)
	return p
}

// Writing returns the policy with more paths to write.
func (p Policy) Writing(paths ...string) Policy {
	p.Write = slices.Concat(p.Write, paths)
	return p
}

// Check returns an error for a path that does not exist, since the kernel can allow only what does.
func (p Policy) Check() error {
	for _, path := range slices.Concat(p.Read, p.Write) {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("its sandbox names %s, which does not exist: create it, or take it out", path)
		}
	}
	return nil
}

// Enforceable returns why a kernel with this [Version] cannot hold a program to a policy, if it cannot.
func Enforceable(version int) error {
	const guardsTruncate = 3
	switch {
	case version == 0:
		return errors.New("this system cannot enforce its sandbox, which needs Linux 6.2 or later with Landlock switched on")
	case version < guardsTruncate:
		return fmt.Errorf("this kernel cannot enforce its sandbox: Landlock version %d lets a program empty any file, "+
			"so it needs Linux 6.2 or later", version)
	}
	return nil
}
