//go:build unix

package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/testenv"
)

func TestTheGoServiceKeepsAWaitingRunOverARestart(t *testing.T) {
	u := newUser(t)
	if err := os.CopyFS(u.dir, os.DirFS(example("go-service"))); err != nil {
		t.Fatal(err)
	}
	var addr string
	start := func() *process {
		addr = testenv.FreeAddr(t)
		service := u.startCommand(u.command(program(t, "./examples/go-service"), "-addr", addr))
		eventually(t, service, func() bool {
			conn, err := net.Dial("tcp", addr)
			return err == nil && conn.Close() == nil
		})
		return service
	}
	ask := func(user, method, path, body string) (int, string) {
		req, _ := http.NewRequestWithContext(t.Context(), method, "http://"+addr+"/agents"+path, strings.NewReader(body))
		req.Header.Set("Cookie", "session="+user)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return resp.StatusCode, string(text)
	}
	complain := func(customer string) (id, wait string) {
		_, answer := ask(customer, http.MethodPost, "/run", `{"input": "My parcel was late."}`)
		run := decode[struct {
			ID      string
			Waiting []struct{ ID string }
		}](t, answer)
		if len(run.Waiting) != 1 {
			t.Fatalf("the run does not wait: %s", answer)
		}
		return run.ID, run.Waiting[0].ID
	}

	first := start()
	run, wait := complain("customer-1")
	otherRun, otherWait := complain("customer-2")
	strayRun, strayWait := complain("customer-3")
	first.signal(syscall.SIGTERM)
	first.exits(0)

	// A server lacks the service's tool, so it stops a run and keeps the decision.
	u.troupe(0, "approvals", "approve", strayWait, "--data-dir", "data")
	server, url := u.serve("--data-dir", "data", "-f", "pack")
	awaitStatus(t, url, "", strayRun, journal.RetryRequired)
	server.kill()

	// The command lacks it too, so it records the decision and leaves the call to the service.
	u.troupe(2, "approvals", "approve", otherWait, "--resume", "--data-dir", "data")
	u.troupe(2, "runs", "resume", otherRun, "--data-dir", "data", "-f", "pack")

	start()
	approval, approve := "/v1/approvals/"+wait, `{"decision": "approve"}`
	if status, answer := ask("customer-1", http.MethodPost, approval, approve); status < http.StatusBadRequest {
		t.Fatalf("the customer approved their own credit: %s", answer)
	}
	if status, answer := ask("manager", http.MethodPost, approval, approve); status != http.StatusOK {
		t.Fatalf("the manager got %d: %s", status, answer)
	}
	if status, answer := ask("customer-3", http.MethodPost, "/v1/runs/"+strayRun+"/resume", "{}"); status >= http.StatusBadRequest {
		t.Fatalf("resuming got %d: %s", status, answer)
	}
	for customer, id := range map[string]string{"customer-1": run, "customer-2": otherRun, "customer-3": strayRun} {
		eventually(t, "the credit of "+customer, func() bool {
			_, answer := ask(customer, http.MethodGet, "/v1/runs/"+id, "")
			return strings.Contains(answer, `"output":"Your balance is now 80."`)
		})
	}
}

func TestDocsQuoteTheGoServiceAsItIs(t *testing.T) {
	source, err := os.ReadFile(filepath.Join(example("go-service"), "main.go"))
	if err != nil {
		t.Fatal(err)
	}
	quoted := linesOf(pages(t)[filepath.Join("docs", "guides", "go-service.md")], "go")
	if len(quoted) == 0 {
		t.Fatal("the guide quotes no Go")
	}
	for _, line := range quoted {
		line = strings.TrimSpace(line)
		if line != "// …" && !strings.Contains(string(source), line) {
			t.Errorf("main.go has no line %q", line)
		}
	}
}
