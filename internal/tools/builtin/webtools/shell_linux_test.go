package webtools

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/builtintest"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tools/sandbox"
	"github.com/troupe/troupe/tool"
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

func needLandlock(t *testing.T) {
	t.Helper()
	if sandbox.Version() == 0 {
		t.Skip("this kernel lacks Landlock")
	}
}

func TestTheDefaultProgramsWorkInAFolderThatIsThenRemoved(t *testing.T) {
	needLandlock(t)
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
		`echo "$HOME"`: "unsupported_syntax", "echo ~/x": "unsupported_syntax", `echo "a\"`: "unparseable_command",
		" ": "empty_command", "/bin/echo": "path_not_allowed", "ls": "not_allowlisted", "not-installed": "not_found",
	} {
		c.Fails("run_shell_safe", args{"command": line}, `"code":"`+code)
	}
}

func TestACommandReachesOnlyItsFolder(t *testing.T) {
	needLandlock(t)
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
	if env := run(c, "env").Stdout; strings.Count(env, "\n") != 4 {
		t.Errorf("inherited %s", env)
	}
	if _, err := os.ReadFile(filepath.Join(outside, "secret")); err != nil {
		t.Errorf("the caller was confined too: %v", err)
	}
}

func TestACommandHasNoNetwork(t *testing.T) {
	needLandlock(t)
	testenv.Program(t, "bash", "install bash")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	c, _ := shellIn(t, "bash", map[string]string{"dial": ": >/dev/tcp/" + strings.Replace(server.Listener.Addr().String(), ":", "/", 1)})
	if e := run(c, "bash dial"); e.ExitCode == 0 || !strings.Contains(e.Stderr, "socket: Permission denied") {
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
	var pid []byte
	for seconds := 1; len(pid) == 0; seconds *= 2 { // on a busy machine, a second may pass before it has spawned
		if seconds > 32 {
			t.Fatal("it spawned nothing")
		}
		c.Fails("run_shell_safe", args{"command": "sh spawn", "timeout_seconds": seconds}, `"code":"timeout"`)
		pid, _ = os.ReadFile(filepath.Join(dir, "pid"))
	}
	for range 2000 {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%s/stat", strings.TrimSpace(string(pid)))); err != nil || strings.Contains(string(stat), ") Z ") {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the grandchild lives")
}

func TestWithoutLandlockCommandsAreOffUntilAllowed(t *testing.T) {
	off, _ := configureShell(variables{}.get, Shell{}, 0)
	if _, err := off.run(t.Context(), command{Command: "echo hi"}); err == nil || faultOf(err.Error()).Code != "disabled" {
		t.Errorf("got %v", err)
	}
	on, _ := configureShell(variables{"SHELL_ALLOW_UNCONFINED": "1"}.get, Shell{}, 0)
	if e, err := on.run(t.Context(), command{Command: "echo hi"}); err != nil || e.(*execution).Stdout != "hi\n" {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestWordsAreSplitAsAShellSplitsThem(t *testing.T) {
	testenv.Program(t, "sh", "install a POSIX shell")
	for _, line := range []string{
		`go test -run 'A|B$' ./...`, `git diff HEAD~1`, `git commit -m "Fix (it); it's *done*"`,
		`node -e "console.log(\"a\nb\", '\$1', '\\')"`, "sed 's/a/b/\ns/c/d/' x''y",
	} {
		out, err := exec.Command("sh", "-c", `printf '%s\0' `+line).Output()
		want := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
		if got, splitErr := split(line); err != nil || splitErr != nil || !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q, %v\nwant %q, %v", line, got, splitErr, want, err)
		}
	}
}

func shellWith(t *testing.T, env variables, config Shell) builtintest.Client {
	t.Helper()
	needLandlock(t)
	set, err := New(env.get, config)
	if err != nil {
		t.Fatal(err)
	}
	return builtintest.Client{T: t, Set: set}
}

func TestTheSandboxAddsPathsToReadAndToWrite(t *testing.T) {
	_, readable := shellIn(t, "", map[string]string{"notes": "notes"})
	writable := t.TempDir()
	policy := sandbox.Policy{Read: []string{readable}, Write: []string{writable}}
	c := shellWith(t, variables{"SHELL_ALLOWLIST": "cp rm ln"}, Shell{Sandbox: policy})
	for line, works := range map[string]bool{
		"cp " + readable + "/notes " + writable: true, "cp " + readable + "/notes " + readable + "/copy": false,
		"rm " + readable + "/notes": false, "ln -s " + readable + " " + writable + "/link": false,
	} {
		if e := run(c, line); (e.ExitCode == 0) != works {
			t.Errorf("%+v", e)
		}
	}
	_, err := New(variables{}.get, Shell{Sandbox: policy.Reading(readable + "/typo")})
	if !strings.Contains(fmt.Sprint(err), "/typo, which does not exist") {
		t.Errorf("got %v", err)
	}
}

func TestAnAllowedToolchainWorksAndLeavesTheFolderClean(t *testing.T) {
	testenv.Program(t, "git", "install git")
	testenv.Program(t, "python3", "install Python")
	testenv.NodeModules(t)
	home := t.TempDir()
	c := shellWith(t, variables{
		"SHELL_WORKDIR": t.TempDir(), "SHELL_ALLOWLIST": "git go node npm python3", "SHELL_ENV": "WHO='a b' npm_config_update_notifier=false",
	}, Shell{Home: func(tool.User) string { return home }})
	for _, step := range [][2]string{
		{"git init -q -b main", ""},
		{"git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m 'First (empty)'", ""},
		{"git log --format=%s", "First (empty)"},
		{"go list strings", "strings"},
		{`node -p 'require("child_process").execSync("echo $WHO").toString()'`, "a b"},
		{"npm config get tag", "latest"},
		{"python3 -c 'import asyncio, tempfile; tempfile.mkdtemp(); print(asyncio.run(asyncio.sleep(0, 42)))'", "42"},
		{"git status --short --branch", "## main"},
	} {
		var result struct{ Data execution }
		c.Decode("run_shell_safe", args{"command": step[0], "timeout_seconds": 300}, &result)
		if e := result.Data; e.ExitCode != 0 || strings.TrimSpace(e.Stdout) != step[1] || e.Stderr != "" {
			t.Errorf("%+v", e)
		}
	}
	if kept, _ := os.ReadDir(home); len(kept) == 0 {
		t.Error("no cache was kept in HOME")
	}
}

func TestAToolchainThatCommandsCanRewriteIsNeverRunOutsideTheSandbox(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "ran")
	if err := os.WriteFile(filepath.Join(dir, "python3"), []byte("#!/bin/sh\n: >"+outside+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	e := run(shellWith(t, variables{"SHELL_WORKDIR": dir, "SHELL_ALLOWLIST": "python3"}, Shell{}), "python3")
	if _, err := os.Stat(outside); err == nil || !strings.Contains(e.Stderr, "Permission denied") {
		t.Errorf("%+v", e)
	}
}

func TestAKilledCommandHasAKnownOutcomeUnlessTheProcessIsLeaving(t *testing.T) {
	for cause, known := range map[error]bool{errors.New("the run reached its time limit"): true, tool.ErrLeaving: false} {
		c, dir := shellIn(t, "sh", map[string]string{"slow": "echo so far; : >began; sleep 300"})
		ctx, stop := context.WithCancelCause(t.Context())
		go func() {
			for ctx.Err() == nil {
				if _, err := os.Stat(filepath.Join(dir, "began")); err == nil {
					stop(cause)
				}
				time.Sleep(5 * time.Millisecond)
			}
		}()
		result, err := c.Set.Call(ctx, &tool.Call{Name: "run_shell_safe", Arguments: []byte(`{"command":"sh slow","timeout_seconds":300}`)})
		stop(nil)
		if (err == nil) != known {
			t.Fatalf("%v: got %+v, %v", cause, result, err)
		}
		for _, want := range []string{`"ok":false`, `"stdout":"so far\n"`, `"code":"timeout"`, cause.Error()} {
			if known && !strings.Contains(string(result.Structured), want) {
				t.Errorf("no %s in %s", want, result.Structured)
			}
		}
	}
}

func TestTheShellsLabelsFollowWhatItReaches(t *testing.T) {
	for _, c := range []struct {
		env            variables
		policy         sandbox.Policy
		landlock       int
		files, network bool
	}{
		{landlock: 1, env: variables{"SHELL_ALLOWLIST": "curl"}},
		{landlock: 1, env: variables{"SHELL_WORKDIR": t.TempDir()}, files: true},
		{landlock: 1, policy: sandbox.Policy{Read: []string{t.TempDir()}}, files: true},
		{landlock: 1, env: variables{"SHELL_ALLOWLIST": "curl"}, policy: sandbox.Policy{Network: true}, network: true},
		{env: variables{"SHELL_ALLOWLIST": "curl", "SHELL_ALLOW_UNCONFINED": "true"}, files: true, network: true},
	} {
		s, err := configureShell(c.env.get, Shell{Sandbox: c.policy}, c.landlock)
		if err != nil || s.reachesFiles() != c.files || s.reachesNetwork() != c.network {
			t.Errorf("%+v: got %t, %t, %v", c, s.reachesFiles(), s.reachesNetwork(), err)
		}
	}
}
