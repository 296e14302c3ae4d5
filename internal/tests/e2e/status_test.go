package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
)

func TestARunIsListedByItsStatusDuringItsFirstModelCall(t *testing.T) {
	// The model never answers, so the run stays in its first call.
	calls := make(chan struct{}, 10)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil && r.Method == http.MethodPost {
			calls <- struct{}{}
			<-r.Context().Done()
		}
	}))
	t.Cleanup(silent.Close)
	u := newUser(t)
	u.write("troupe.yaml", fmt.Sprintf(`version: 1
name: slow
models: {m: {provider: openai-compat, model: m, base_url: %q}}
agents: {a: {instructions: Help.}}
`, silent.URL))
	listedOnlyAs := func(want string) {
		t.Helper()
		for _, status := range []string{"queued", "running", "interrupted", "waiting"} {
			listed := decode[[]runner.Result](t, u.troupe(0, "runs", "list", "--json", "--status", status).stdout.String())
			if (len(listed) == 1) != (status == want) {
				t.Errorf("a run that is %s: --status %s lists %d", want, status, len(listed))
			}
		}
	}

	server, url := u.serve()
	_, body := request(t, "POST", url+"/v1/runs", "", `{"input": "go"}`)
	id := decode[runner.Result](t, body).ID
	<-calls
	_, body = request(t, "GET", url+"/v1/runs?status=running", "", "")
	contains(t, body, id)
	listedOnlyAs("running")
	server.kill()
	listedOnlyAs("interrupted")

	resumed := u.start("runs", "resume", id)
	<-calls
	listedOnlyAs("running")
	resumed.kill()
	listedOnlyAs("interrupted")
}
