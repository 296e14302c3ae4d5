package mcpclient

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

// hostUntilKilled starts a server behind a shell, beside a grandchild that ignores both the end of
// its input and SIGTERM. All of them hold the named pipe open for as long as they live.
func hostUntilKilled(fifo string) {
	const script = `exec 3>"$1"; trap '' TERM; sh -c 'sleep 100; :' & "$0" fake ""; wait`
	sh := New([]Server{{Name: "s", Command: "sh", Args: []string{"-c", script, os.Args[0], fifo}}}, Options{})
	fmt.Println(sh.Health(context.Background())[0].Err)
	_, _ = io.Copy(io.Discard, os.Stdin)
	sh.Close()
}

func TestNoDescendantOutlivesItsHost(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs a shell and named pipes")
	}
	for _, end := range []string{"close", "kill"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			fifo := filepath.Join(t.TempDir(), "alive")
			if err := exec.Command(testenv.Program(t, "mkfifo", "install coreutils"), fifo).Run(); err != nil {
				t.Fatal(err)
			}
			cmd := exec.Command(os.Args[0], "host", fifo)
			stdin, _ := cmd.StdinPipe()
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			alive, err := os.Open(fifo)
			if err != nil {
				t.Fatal(err)
			}
			defer alive.Close()
			var health string
			if _, _ = fmt.Fscanln(stdout, &health); health != "<nil>" {
				t.Errorf("the server did not start: %s", health)
			}
			if end == "kill" {
				_ = cmd.Process.Kill()
			} else {
				stdin.Close()
			}
			_ = cmd.Wait()
			gone := make(chan struct{}, 1)
			go func() {
				_, _ = io.Copy(io.Discard, alive)
				gone <- struct{}{}
			}()
			eventually(t, "every descendant is gone", func() bool { return len(gone) > 0 })
		})
	}
}
