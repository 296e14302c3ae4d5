package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// These ports lie below those that a system hands out by itself, so no listener on port 0, and no
// client's end of a connection, takes one before its server has started.
const firstPort, ports = 11000, 5000

// FreeAddr returns a loopback address that nothing listens on, and that no other test gets until this one ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, release, err := ReserveAddr()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return addr
}

// ReserveAddr is FreeAddr outside a test. It claims a TCP port among processes by holding the UDP port of that number.
func ReserveAddr() (addr string, release func(), err error) {
	for range 100 {
		addr = fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(ports))
		release, err = reserve(addr)
		if err == nil {
			return addr, release, nil
		}
	}
	return "", nil, fmt.Errorf("found no free port: %w", err)
}

func reserve(addr string) (release func(), err error) {
	claim, err := net.ListenPacket("udp", addr)
	if err != nil {
		return nil, err
	}
	release = func() { _ = claim.Close() }
	l, err := net.Listen("tcp", addr)
	if err != nil {
		release()
		return nil, err
	}
	return release, l.Close()
}
