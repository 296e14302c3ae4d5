package e2e

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// firstRelease is the commit of the first release.
const firstRelease = "d9c27f9"

// firstReleaseDir holds that release's source and, as "first", its binary, once buildFirstRelease has run.
func firstReleaseDir() string { return filepath.Join(binDir, "release") }

var buildFirstReleaseOnce = sync.OnceValues(func() ([]byte, error) {
	const build = `mkdir "$2" && cd "$2" && git -C "$0" archive "$1" | tar -x &&
		go build -trimpath -ldflags="-s -w" -o first ./cmd/troupe`
	return exec.Command("sh", "-c", build, checkout, firstRelease, firstReleaseDir()).CombinedOutput()
})

// buildFirstRelease builds that release's binary from the repository's history, and returns its path.
func buildFirstRelease(t testing.TB) string {
	t.Helper()
	needsClone(t)
	if out, err := buildFirstReleaseOnce(); err != nil {
		t.Fatalf("building %s: %v\n%s", firstRelease, err, out)
	}
	return filepath.Join(firstReleaseDir(), "first")
}

// startReleased runs the first release's troupe in the background.
func (u *user) startReleased(args ...string) *process {
	u.t.Helper()
	return u.startCommand(u.command(buildFirstRelease(u.t), args...))
}

// released runs a command of the first release to its end, which must have the given exit code.
func (u *user) released(code int, args ...string) *process {
	u.t.Helper()
	return u.startReleased(args...).exits(code)
}

// releasedExample returns the folder of an example as the first release had it.
func releasedExample(t testing.TB, name string) string {
	t.Helper()
	buildFirstRelease(t)
	return filepath.Join(firstReleaseDir(), "examples", name)
}
