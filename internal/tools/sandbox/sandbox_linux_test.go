package sandbox

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyTheNetworkSettingOpensASocketAndNoneOpensAUnixOne(t *testing.T) {
	if Version() == 0 {
		t.Skip("this kernel lacks Landlock")
	}
	open := func(family, kind int) func() error {
		return func() error {
			fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			return unix.Close(fd)
		}
	}
	for _, network := range []bool{false, true} {
		for _, family := range []int{unix.AF_INET, unix.AF_UNIX} {
			for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
				var want error = unix.EACCES
				if network && family == unix.AF_INET {
					want = nil
				}
				if err := (Policy{Network: network}).Do(open(family, kind)); !errors.Is(err, want) {
					t.Errorf("network %t, family %d, kind %d: got %v", network, family, kind, err)
				}
			}
		}
	}
	if err := open(unix.AF_UNIX, unix.SOCK_STREAM)(); err != nil {
		t.Errorf("the caller was confined too: %v", err)
	}
}
