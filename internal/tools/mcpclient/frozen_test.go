//go:build unix

package mcpclient

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

func TestAFrozenProcessIsKilledAndReplacedWithNobodyAsking(t *testing.T) {
	t.Parallel()
	config := fakeOnStdio("s", "gated") // each process leaves a file named for its ID
	config.Dir, config.Timeout = t.TempDir(), 2*time.Second
	if err := os.WriteFile(filepath.Join(config.Dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, config)
	r.names()
	files, _ := os.ReadDir(config.Dir)
	pid, err := strconv.Atoi(files[0].Name())
	if err != nil || syscall.Kill(pid, syscall.SIGSTOP) != nil {
		t.Fatalf("cannot stop %s", files[0].Name())
	}
	contains(t, r.failure("s__echo", `{}`, false), "timed out")
	eventually(t, "it is gone and another has started", func() bool {
		files, _ := os.ReadDir(config.Dir)
		return syscall.Kill(pid, 0) != nil && len(files) > 2
	})
	eventually(t, "calls work again", func() bool { return r.callAs("", "s__echo", `{"a":1}`) == `{"a":1}` })
}
