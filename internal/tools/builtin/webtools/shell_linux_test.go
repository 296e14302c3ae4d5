package webtools

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func shellIn(t *testing.T, allowlist string, files map[string]string) (builtintest.Client, string) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return setup(t, variables{"SHELL_WORKDIR": dir, "SHELL_ALLOWLIST": allowlist, "SHELL_ALLOW_UNCONFINED": "true"}, nil), dir
}

func run(c builtintest.Client, line string) execution {
	c.T.Helper()
	var result struct{ Data execution }
	c.Decode("run_shell_safe", args{"command": line}, &result)
	return result.Data
}

func needLandlock(t *testing.T, version int) {
	t.Helper()
	if landlockVersion() < version {
		t.Skipf("this kernel lacks Landlock version %d", version)
	}
}

func TestTheDefaultProgramsWorkInAFolderThatIsThenRemoved(t *testing.T) {
	needLandlock(t, 1)
	c := setup(t, nil, nil)
	for program := range strings.FieldsSeq(defaultAllowlist) {
		if program == "uptime" && c.Call("run_shell_safe", args{"command": program}).IsError {
			continue // slim images leave it out
		}
		if e := run(c, program); e.ExitCode != 0 {
			t.Errorf("%+v", e)
		}
	}
	if got := run(c, `echo  "a  b"c '' "it's" #1`).Stdout; got != "a  bc  it's #1\n" {
		t.Errorf("got %q", got)
	}
	if dir := strings.TrimSpace(run(c, "pwd").Stdout); !strings.Contains(dir, "troupe-shell-") || os.Remove(dir) == nil {
		t.Errorf("ran in %q, or left it behind", dir)
	}
}

func TestARefusedCommandSaysWhy(t *testing.T) {
	c, _ := shellIn(t, "echo,not-installed", nil)
	for line, code := range map[string]string{
		"echo a | echo": "unsupported_syntax", "echo a\necho": "unsupported_syntax", `echo "a`: "unparseable_command",
		" ": "empty_command", "/bin/echo": "path_not_allowed", "ls": "not_allowlisted", "not-installed": "not_found",
	} {
		c.Fails("run_shell_safe", args{"command": line}, `"code":"`+code)
	}
}

func TestACommandReachesOnlyItsFolder(t *testing.T) {
	needLandlock(t, 1)
	_, outside := shellIn(t, "", map[string]string{"secret": "secret"})
	c, dir := shellIn(t, "cat cp ls chown env", map[string]string{"mine": "mine"})
	if err := os.Symlink(outside, filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	run(c, "cp mine copy")
	if run(c, "cat copy").Stdout != "mine" {
		t.Error("cannot work in its own folder")
	}
	for _, line := range []string{"cat " + outside + "/secret", "cat link/secret", "ls ..", "cp mine " + outside, "chown 12345 mine"} {
		if e := run(c, line); e.ExitCode == 0 || e.Stdout != "" {
			t.Errorf("%+v", e)
		}
	}
	if env := run(c, "env").Stdout; strings.Count(env, "\n") != 3 {
		t.Errorf("inherited %s", env)
	}
	if _, err := os.ReadFile(filepath.Join(outside, "secret")); err != nil {
		t.Errorf("the caller was confined too: %v", err)
	}
}

func TestACommandHasNoNetwork(t *testing.T) {
	needLandlock(t, 4)
	testenv.Program(t, "bash", "install bash")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	c, _ := shellIn(t, "bash", map[string]string{"dial": ": >/dev/tcp/" + strings.Replace(server.Listener.Addr().String(), ":", "/", 1)})
	if e := run(c, "bash dial"); e.ExitCode == 0 || !strings.Contains(e.Stderr, "connect: Permission denied") {
		t.Errorf("%+v", e)
	}
}

func TestOutputIsCapped(t *testing.T) {
	c, _ := shellIn(t, "cat", map[string]string{"big": strings.Repeat("x", 3*maxOutput)})
	if e := run(c, "cat big"); len(e.Stdout) != maxOutput || !e.Truncated.Stdout || e.Truncated.Stderr || e.ExitCode != 0 {
		t.Errorf("kept %d bytes, truncated %+v, exit %d", len(e.Stdout), e.Truncated, e.ExitCode)
	}
}

func TestATimeoutKillsTheWholeGroup(t *testing.T) {
	c, dir := shellIn(t, "sh", map[string]string{"spawn": "sleep 60 & echo $! >pid; wait"})
	c.Fails("run_shell_safe", args{"command": "sh spawn", "timeout_seconds": 1}, `"code":"timeout"`)
	pid, err := os.ReadFile(filepath.Join(dir, "pid"))
	if err != nil {
		t.Fatal(err)
	}
	for range 500 {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%s/stat", strings.TrimSpace(string(pid)))); err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the grandchild lives")
}

func TestWithoutLandlockCommandsAreOffUntilAllowed(t *testing.T) {
	off, _ := configureShell(variables{}.get, 0)
	if _, err := off.run(t.Context(), command{Command: "echo hi"}); err == nil || faultOf(err.Error()).Code != "disabled" {
		t.Errorf("got %v", err)
	}
	on, _ := configureShell(variables{"SHELL_ALLOW_UNCONFINED": "1"}.get, 0)
	if e, err := on.run(t.Context(), command{Command: "echo hi"}); err != nil || e.Stdout != "hi\n" {
		t.Errorf("got %+v, %v", e, err)
	}
}
