package daemon

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
)

func (r *rig) description() *openapi3.T {
	doc := must(openapi3.NewLoader().LoadFromData([]byte(r.do("root", "GET /openapi.json", "").expect(200).body)))
	if err := doc.Validate(r.t.Context()); err != nil {
		r.t.Fatal(err)
	}
	return doc
}

// Each described operation is called, and each route must be among them.
func TestTheDescriptionIsValidAndMatchesWhatEveryRouteTakesAndGives(t *testing.T) {
	c := setup{Users: staff}
	c.Service.Export = func(context.Context, string) ([]byte, error) { return []byte("version: 1"), nil }
	dir := t.TempDir()
	const hooked = `{version: 1, agents: {echo: {model: fixed}}, triggers: {issues: {agent: echo, webhook: github, secret: hush-hush}}}`
	if err := os.WriteFile(filepath.Join(dir, "troupe.yaml"), []byte(hooked), 0o600); err != nil {
		t.Fatal(err)
	}
	c.Triggers = must(pack.Load(dir, pack.Options{})).Triggers
	r := newRig(t, c)
	doc := r.description()
	waiting, limited := r.run("root", "refund"), r.run("root", "loop").ID
	wait := waiting.Waiting[0].ID
	batch, _, err := r.service.BeginBatch(t.Context(), operator, service.StoredBatch{Batch: service.Batch{Statuses: map[string]int{}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	calls := []struct{ pattern, id, body string }{
		{"GET /health", "", ""},
		{"GET /agents", "", ""},
		{"GET /openapi.json", "", ""},
		{"GET /v1/agents", "", ""},
		{"GET /v1/me", "", ""},
		{"GET /v1/models", "", ""},
		{"GET /v1/models/{id}", "agent/echo", ""},
		{"GET /v1/runs", "", ""},
		{"GET /v1/runs/{id}", waiting.ID, ""},
		{"GET /v1/runs/{id}/events", limited, ""},
		{"GET /v1/runs/{id}/actions", limited, ""},
		{"GET /v1/runs/{id}/test", limited, ""},
		{"POST /v1/runs/{id}/fork", limited, `{"at":1}`},
		{"GET /v1/spending", "", ""},
		{"GET /v1/batches", "", ""},
		{"GET /v1/batches/{id}", batch.ID, ""},
		{"GET /v1/triggers", "", ""},
		{"POST /v1/triggers/{name}/run", "issues", `{"body":"{}"}`},
		{"POST /v1/markdown", "", `{"texts":["*a*"]}`},
		{"GET /v1/approvals", "", ""},
		{"GET /v1/approvals/{id}", wait, ""},
		{"POST /v1/runs/{id}/messages", waiting.ID, `{"input":"any news?"}`},
		{"GET /v1/approvals/{id}/review", wait, ""},
		{"POST /v1/approvals/{id}", wait, approve},
		{"GET /v1/approvals/{id}/outcome", wait, ""},
		{"POST /run", "", `{"agent":"echo","input":{"a":1},"limits":{"time_ms":5000}}`},
		{"POST /v1/runs", "", task("echo")},
		{"POST /run", "", `{"agent":"echo","input":"hi","thread":"a/b"}`},
		{"GET /v1/threads", "", ""},
		{"GET /v1/threads/{name}", "a/b", ""},
		{"DELETE /v1/threads/{name}", "a/b", ""},
		{"POST /v1/runs/{id}/resume", limited, `{"limits":{"turns":3}}`},
		{"POST /v1/runs/{id}/cancel", limited, ""},
		{"POST /v1/chat/completions", "", `{"model":"agent/refund","messages":[{"role":"user","content":"hi"}]}`},
	}
	check := func(content openapi3.Content, body string) {
		t.Helper()
		if err := content.Get("application/json").Schema.Value.VisitJSON(decode[any](answer{t: t, body: body})); err != nil {
			t.Errorf("%v in %s", err, body)
		}
	}
	var called []string
	for _, c := range calls {
		method, path, _ := strings.Cut(c.pattern, " ")
		op := doc.Paths.Value(path).GetOperation(method)
		if c.body != "" {
			check(op.RequestBody.Value.Content, c.body)
		}
		a := r.do("root", strings.NewReplacer("{id}", c.id, "{name}", c.id).Replace(c.pattern), c.body)
		described := op.Responses.Value(strconv.Itoa(a.status))
		if kind := a.header.Get("Content-Type"); described == nil || described.Value.Content.Get(kind) == nil {
			t.Fatalf("%s answered %d with %s, which is not described: %s", c.pattern, a.status, kind, a.body)
		} else if kind == "application/json" {
			check(described.Value.Content, a.body)
		}
		check(op.Responses.Default().Value.Content, r.do("", "GET /v1/me", "").body)
		called = append(called, c.pattern)
	}
	for _, route := range r.routes {
		if route.ID != "" && !slices.Contains(called, route.Described()) {
			t.Errorf("%s is not checked against the description", route.Pattern)
		}
	}
	if doc.Paths.Value("/v1/runs").Get.Parameters.GetByInAndName("query", "cursor") == nil {
		t.Error("the query of GET /v1/runs is not described")
	}
}
