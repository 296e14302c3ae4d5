//go:build !linux

package sandbox

// Version returns zero, since this system has no Landlock.
func Version() int { return 0 }

// Do refuses to call start.
func (Policy) Do(func() error) error { return Enforceable(0) }
