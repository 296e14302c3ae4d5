//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/app/check"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/tests/wiretest"
)

func healthOf(t *testing.T, url string) check.Report {
	_, body := request(t, "GET", url+"/health", "", "")
	return decode[check.Report](t, body)
}

// endpoint is a model's server that answers a request for its list with a status, and chats while it is up.
func endpoint(t *testing.T, listStatus int, up *atomic.Bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			w.WriteHeader(listStatus)
			fmt.Fprint(w, `{"data": [{"id": "test"}]}`)
		case up.Load():
			fmt.Fprint(w, wiretest.Stream(wiretest.Chat, wiretest.Answer{Text: "Hello."}))
		default:
			w.Header().Set("Retry-After-Ms", "1")
			http.Error(w, "overloaded", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAModelsHealthComesFromItsRealCalls(t *testing.T) {
	t.Parallel()
	for listStatus, beforeAnyCall := range map[int]string{http.StatusOK: "ok", http.StatusNotFound: "unchecked"} {
		up := new(atomic.Bool)
		u := newUser(t).withModelAt(endpoint(t, listStatus, up))
		_, url := u.serve()
		expect := func(want string) {
			t.Helper()
			if got := healthOf(t, url).Models[0]; got.Status != want || got.AgeMS == nil {
				t.Errorf("with a list that answers %d, the model is %+v, want %s with an age", listStatus, got, want)
			}
		}
		eventually(t, "the first probe", func() bool { return healthOf(t, url).Models[0].AgeMS != nil })
		expect(beforeAnyCall)
		id := submitRun(t, url, "", "hi")
		awaitStatus(t, url, "", id, journal.RetryRequired)
		expect("down")
		up.Store(true)
		awaitStatus(t, url, "", id, journal.Completed)
		expect("ok")
	}
}

func TestAHungServerHoldsUpNoOthersReport(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
servers:
  hung: {command: sleep, args: ["600"]}
  l: {command: %q, args: [ledger.txt], required: true}
agents: {a: {model: fixed, tools: [hung__*, l__*]}}`, program(t, "./internal/tests/e2e/ledger")))
	_, url := u.serve()
	var body string
	eventually(t, &body, func() bool {
		var status int
		status, body = request(t, "GET", url+"/health", "", "")
		return status == http.StatusOK
	})
	if servers := decode[check.Report](t, body).Servers; servers[0].Status != "unchecked" || servers[1].AgeMS == nil {
		t.Errorf("got %s", body)
	}
}

func TestOnAFullDiskHealthFailsAndPruneStillRuns(t *testing.T) {
	t.Parallel()
	if exec.Command("unshare", "-rm", "mount", "-t", "tmpfs", "disk", t.TempDir()).Run() != nil {
		t.Skip("a small disk needs Linux's unshare, and user namespaces")
	}
	u := newUser(t).withPack(`agents: {a: {model: fixed}}`)
	// The disk exists only for this shell, which runs each step once the test has written it.
	shell := u.startCommand(u.command("unshare", "-rm", "sh", "-c", `
mkdir disk && mount -t tmpfs -o size=64m disk disk || exit
for step in 1 2 3 4 5; do
  until [ -s step$step ]; do sleep 0.05; done
  . ./step$step
  echo "step $step gave $?"
done`))
	steps := 0
	do := func(command string) {
		t.Helper()
		steps++
		u.write(fmt.Sprint("step", steps), command)
		if code := shell.prints(fmt.Sprintf(`step %d gave (\d+)\n`, steps)); code != "0" {
			t.Fatalf("%s exited with %s:\n%s", command, code, shell)
		}
	}
	do(`troupe serve --data-dir disk --addr 127.0.0.1:0 & server=$!; trap 'kill -9 $server' EXIT`)
	t.Cleanup(func() { u.write(fmt.Sprint("step", steps+1), "exit"); shell.wait() })
	url := shell.prints(`(http://127\.0\.0\.1:\d+)\D`)
	expectHealth := func(want int) {
		t.Helper()
		if status, body := request(t, "GET", url+"/health", "", ""); status != want {
			t.Fatalf("got %d, want %d: %s\n%s", status, want, body, shell)
		}
	}
	for range 20 {
		input := strings.Repeat("long input ", 20_000)
		awaitStatus(t, url, "", submitRun(t, url, "", input), journal.Completed)
	}
	expectHealth(http.StatusOK)
	do(`! cat /dev/zero > disk/filler`)
	expectHealth(http.StatusServiceUnavailable)
	do(`kill -9 $server; wait $server; cat /dev/zero >> disk/filler; troupe runs prune --data-dir disk --older-than 0 --yes`)
	do(`troupe run --data-dir disk again`)
	shell.says("20 runs")
}
