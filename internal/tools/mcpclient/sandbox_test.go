package mcpclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tools/sandbox"
)

func needSandbox(t *testing.T) {
	t.Helper()
	if err := sandbox.Enforceable(sandbox.Version()); err != nil {
		t.Skip(runtime.GOOS, err)
	}
}

// The server is told that it may use the whole tree, so only the kernel stands in its way.
func TestTheFilesystemServerReachesOnlyWhatItsSandboxAllows(t *testing.T) {
	needSandbox(t)
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"docs", "out", "private"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name, "a.txt"), []byte("in "+name), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := Server{Name: "free", Command: testenv.NodeProgram(t, "mcp-server-filesystem"), Args: []string{dir}, Dir: dir, Required: true}
	confined := server
	confined.Name = "fs"
	confined.Sandbox = &sandbox.Policy{Read: []string{dir + "/docs"}, Write: []string{dir + "/out"}}
	r := newRig(t, server, confined)
	r.names()

	for _, step := range [][3]string{
		{"free__read_text_file", `{"path":"private/a.txt"}`, "in private"},
		{"fs__read_text_file", `{"path":"private/a.txt"}`, "EACCES"},
		{"fs__list_directory", `{"path":"private"}`, "EACCES"},
		{"fs__read_text_file", `{"path":"docs/a.txt"}`, "in docs"},
		{"fs__write_file", `{"path":"docs/a.txt","content":"changed"}`, "EACCES"},
		{"fs__move_file", `{"source":"private/a.txt","destination":"out/b.txt"}`, "error: "},
		{"fs__write_file", `{"path":"out/a.txt","content":"changed"}`, "Successfully"},
		{"free__read_text_file", `{"path":"out/a.txt"}`, "changed"},
		{"free__read_text_file", `{"path":"docs/a.txt"}`, "in docs"},
	} {
		contains(t, r.text(nil, step[0], step[1]), step[2])
	}
}

func TestAConfinedServerHasTheNetworkOnlyIfAllowed(t *testing.T) {
	needSandbox(t)
	t.Parallel()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	defer page.Close()
	for network, want := range map[bool]string{false: "fetch failed", true: "page.gz"} {
		s := everything(t, viaStdio)
		s.Sandbox = &sandbox.Policy{Network: network}
		r := newRig(t, s)
		r.names()
		contains(t, r.text(nil, "all__gzip-file-as-resource", `{"name":"page.gz","data":"`+page.URL+`"}`), want)
	}
}

func TestAServerWhoseSandboxCannotBeSetUpDoesNotStart(t *testing.T) {
	testenv.Program(t, "sh", "install a POSIX shell")
	dir := t.TempDir()
	want := "typo, which does not exist"
	if err := sandbox.Enforceable(sandbox.Version()); err != nil {
		want = err.Error()
	}
	policy := &sandbox.Policy{Read: []string{filepath.Join(dir, "typo")}, Write: []string{dir}}
	r := newRig(t, Server{Name: "s", Command: "sh", Args: []string{"-c", ": >started"}, Dir: dir, Sandbox: policy})
	contains(t, fmt.Sprint(r.Health(t.Context())[0].Err), want)
	if _, err := os.Stat(filepath.Join(dir, "started")); err == nil {
		t.Error("it started")
	}
}
