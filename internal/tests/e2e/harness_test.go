// Package e2e tests the built binary, as its users run it.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/tests/testenv"
)

// testTimeout bounds anything that should happen soon. It is long because a busy machine must not fail a test.
const testTimeout = 3 * time.Minute

var patience = flag.Duration("patience", testTimeout, "how long to wait for what should come true")

var (
	binDir   string // holds troupe and whatever else the tests build; it is first on their PATH
	checkout string
	programs sync.Map
)

func TestMain(m *testing.M) {
	var err error
	if checkout, err = filepath.Abs("../../.."); err == nil {
		binDir, err = os.MkdirTemp("", "troupe-e2e-")
	}
	if err == nil {
		err = os.Chmod(binDir, 0o755) // some tests run as another user
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// program builds a command of this module once, and returns its path.
func program(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(binDir, filepath.Base(pkg))
	if strings.HasPrefix(pkg, "./examples/") {
		path = filepath.Join(binDir, pkg, filepath.Base(pkg)) // two examples have a command of one name
	}
	build, _ := programs.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, pkg)
		cmd.Dir = checkout
		return cmd.CombinedOutput()
	}))
	if out, err := build.(func() ([]byte, error))(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, out)
	}
	return path
}

// user is someone at a shell, with a folder and a store of their own and no credentials.
type user struct {
	t       testing.TB
	dir     string
	dataDir string
	env     []string
	stdin   string // for the next command only
}

func newUser(t testing.TB) *user {
	t.Helper()
	program(t, "./cmd/troupe")
	u := &user{t: t, dir: t.TempDir(), dataDir: t.TempDir()}
	u.env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return redact.IsCredentialName(name) || strings.HasPrefix(name, "TROUPE_") || strings.HasPrefix(name, "OTEL_")
	})
	return u.set("TROUPE_DATA_DIR="+u.dataDir, "PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// set adds variables, each NAME=VALUE.
func (u *user) set(variables ...string) *user {
	u.env = append(slices.Clip(u.env), variables...)
	return u
}

// write puts a file in the user's folder, and returns its path.
func (u *user) write(name, content string) string {
	u.t.Helper()
	path := filepath.Join(u.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		u.t.Fatal(err)
	}
	return path
}

func (u *user) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(u.dir, name)) // a file that is not there yet is empty
	return string(data)
}

func needsClone(t testing.TB) {
	t.Helper()
	testenv.Program(t, "git", "install git")
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil {
		testenv.Missing(t, "the repository's history", "get the source with git clone")
	}
}

func example(name string) string { return filepath.Join(checkout, "examples", name) }

func (u *user) command(name string, args ...string) *exec.Cmd {
	if name == "troupe" {
		name = filepath.Join(binDir, name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*testTimeout) // some commands compile everything
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = u.dir, u.env, 5*time.Second
	if u.stdin != "" {
		cmd.Stdin, u.stdin = strings.NewReader(u.stdin), ""
	}
	return cmd
}

// process is a command that has been started. It is killed when the test ends.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	wait           func() int // returns the exit code
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

func (u *user) startCommand(cmd *exec.Cmd) *process {
	u.t.Helper()
	p := &process{t: u.t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	if err := cmd.Start(); err != nil {
		u.t.Fatal(err)
	}
	p.wait = sync.OnceValue(func() int {
		_ = cmd.Wait() // the exit code says it all
		return cmd.ProcessState.ExitCode()
	})
	u.t.Cleanup(p.kill)
	return p
}

// start runs troupe in the background.
func (u *user) start(args ...string) *process {
	u.t.Helper()
	return u.startCommand(u.command("troupe", args...))
}

// troupe runs a command to its end, which must have the given exit code.
func (u *user) troupe(code int, args ...string) *process {
	u.t.Helper()
	return u.start(args...).exits(code)
}

func (p *process) exits(code int) *process {
	p.t.Helper()
	if got := p.wait(); got != code {
		p.t.Fatalf("%s: exit code %d, want %d\n%s", strings.Join(p.cmd.Args, " "), got, code, p)
	}
	return p
}

func (p *process) signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) } // it may have ended

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	p.wait()
}

func (p *process) String() string { return p.stdout.String() + p.stderr.String() }

// says checks that the output, on either stream, has each text.
func (p *process) says(texts ...string) *process {
	p.t.Helper()
	contains(p.t, p.String(), texts...)
	return p
}

// prints waits for output that matches, and returns its last group.
func (p *process) prints(pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	eventually(p.t, p, func() bool { match = re.FindStringSubmatch(p.String()); return match != nil })
	return match[len(match)-1]
}

// result decodes the output of --json.
func (p *process) result() *runner.Result {
	p.t.Helper()
	return decode[*runner.Result](p.t, p.stdout.String())
}

// serve starts troupe serve on a free port, and returns it with its URL.
func (u *user) serve(args ...string) (*process, string) {
	u.t.Helper()
	p := u.start(append([]string{"serve", "--addr", "127.0.0.1:0"}, args...)...)
	return p, p.prints(`(https?://127\.0\.0\.1:\d+)\D`)
}

// request makes an HTTP request, and returns the status and the body.
func request(t testing.TB, method, url, token, body string) (int, string) {
	t.Helper()
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := (&http.Client{Timeout: testTimeout}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(data)
}

func decode[T any](t testing.TB, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return v
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

// eventually polls until holds does. If it never does, what is printed.
func eventually(t testing.TB, what any, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting: " + fmt.Sprint(what))
		}
	}
}
