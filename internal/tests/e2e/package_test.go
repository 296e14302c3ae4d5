//go:build linux

package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
	troupeversion "github.com/troupe/troupe/internal/version"
)

// inCheckout runs a command there, and returns its output.
func (u *user) inCheckout(name string, args ...string) string {
	u.t.Helper()
	cmd := u.command(name, args...)
	cmd.Dir = checkout
	return strings.TrimSpace(u.startCommand(cmd).exits(0).stdout.String())
}

// triesOut does what a new user does with an installed troupe, with nothing else on PATH.
func (u *user) triesOut(troupe, version string) {
	u.t.Helper()
	u.set("PATH=" + filepath.Dir(troupe))
	run := func(args ...string) *process { return u.startCommand(u.command(troupe, args...)).exits(0) }
	run("--version").says(version)
	run("init")
	run("run", "one two three").says("3 words")
	run("test").says("passed")
}

func TestPackageForDebianInstallsAndWorks(t *testing.T) {
	t.Parallel()
	goreleaser := testenv.Program(t, "goreleaser", "install GoReleaser")
	dpkg := testenv.Program(t, "dpkg-deb", "install dpkg")
	u, work := newUser(t), t.TempDir()
	config, err := os.ReadFile(filepath.Join(checkout, ".goreleaser.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	// Each further target would take minutes to compile.
	config = regexp.MustCompile(`targets: .*`).ReplaceAll(config, []byte("targets: [linux_"+runtime.GOARCH+"]"))
	path := filepath.Join(work, "goreleaser.yaml")
	if err := os.WriteFile(path, append(config, "dist: "+filepath.Join(work, "dist")...), 0o644); err != nil {
		t.Fatal(err)
	}
	u.inCheckout(goreleaser, "release", "--snapshot", "--config", path)

	debs, _ := filepath.Glob(filepath.Join(work, "dist", "*.deb"))
	if len(debs) != 1 {
		t.Fatalf("the packages are %v", debs)
	}
	u.inCheckout(dpkg, "--extract", debs[0], filepath.Join(work, "root"))
	troupe := filepath.Join(work, "root", "usr", "bin", "troupe")
	binary, err := elf.Open(troupe)
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	u.triesOut(troupe, "-snapshot.")
}

// TestPackageInstallsWithGoInstall takes the last commit, and not the files as they stand.
func TestPackageInstallsWithGoInstall(t *testing.T) {
	t.Parallel()
	needsClone(t)
	u, bin := newUser(t), t.TempDir()
	commit := u.inCheckout("git", "rev-parse", "HEAD")[:12]
	u.inCheckout("go", "mod", "download")
	cache := u.inCheckout("go", "env", "GOMODCACHE")
	t.Cleanup(func() { // a cache of the test's own would mean compiling every dependency again
		const forget = `chmod -R u+w "$0/$1@"*"$2"; rm -rf "$0/$1@"*"$2" "$0/cache/download/$1/@v/"*"$2".*`
		_ = u.command("sh", "-c", forget, cache, troupeversion.Module, commit).Run()
	})
	u.set("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+checkout+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+troupeversion.Module,
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE="+troupeversion.Module, "GONOPROXY="+troupeversion.Module, "GOPROXY=off", "GOSUMDB=off", "GOBIN="+bin)
	u.startCommand(u.command("go", "install", troupeversion.Module+"/cmd/troupe@"+commit)).exits(0)
	installed := newUser(t)
	installed.triesOut(filepath.Join(bin, "troupe"), commit)
}
