package daemon

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const secret = "sk-a-long-secret"

const (
	idempotencyKey = "Idempotency-Key"
	lastEventID    = "Last-Event-ID"
)

var operator = service.User{Operator: true}

type runPage struct {
	Runs       []service.Result
	NextCursor string `json:"next_cursor"`
}

type approvalPage struct {
	Approvals  []service.Wait
	NextCursor string `json:"next_cursor"`
}

// setup is what a test may change in a server.
type setup struct {
	Options
	Site
	Users      []*pack.User
	AdminToken string
}

func (c setup) build() (*Server, error) {
	tokens, err := auth.NewTokens(c.Users, c.AdminToken, nil)
	if err != nil {
		return nil, err
	}
	c.Tokens = tokens
	return New(c.Site, c.Options)
}

// Each user's token is their name.
var staff = []*pack.User{
	{Entry: pack.Entry{Name: "owner"}, Token: "owner"},
	{Entry: pack.Entry{Name: "other"}, Token: "other"},
	{Entry: pack.Entry{Name: "boss"}, Token: "boss", Roles: []string{"manager"}},
	{Entry: pack.Entry{Name: "root"}, Token: "root", Roles: []string{"admin"}},
}

type modelFunc func(context.Context, *model.Request) (*model.Reply, error)

func (modelFunc) Info() model.Info { return model.Info{Name: "fake"} }

func (f modelFunc) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	return f(ctx, req)
}

func says(text string) *model.Reply {
	return &model.Reply{Parts: []model.Part{model.Text(text)}, Stop: model.StopEnd}
}

func scripted(replies ...script.Reply) model.Model {
	return must(script.New(model.Info{Name: "script"}, replies))
}

// fallible is a store whose reads can be made to fail.
type fallible struct {
	store.Store
	down atomic.Bool
}

var errRefused = errors.New("connecting to db.internal: refused")

func (f *fallible) Get(ctx context.Context, id string) (store.Run, error) {
	if f.down.Load() {
		return store.Run{}, errRefused
	}
	return f.Store.Get(ctx, id)
}

// rig is a server on loopback. Its agent "echo" repeats its input, "refund" needs a
// manager, "loop" never answers, and "slow" answers when it is released.
type rig struct {
	*Server
	t       *testing.T
	url     string
	addr    net.Addr
	client  *http.Client
	store   *fallible
	agents  map[string]*runner.Agent
	entered chan struct{}
	release chan struct{}
	logs    bytes.Buffer // to be read after stop
	cancel  func()
	stop    func()
}

func newRig(t *testing.T, c setup, setUp ...func(*rig)) *rig {
	r := &rig{
		t: t, store: &fallible{Store: memstore.New()}, agents: map[string]*runner.Agent{},
		client: &http.Client{Transport: new(http.Transport)}, entered: make(chan struct{}, 16), release: make(chan struct{}),
	}
	refund := script.Reply{Text: "Let me see.", Calls: []script.Call{{Tool: "refund", Arguments: json.RawMessage(`{"amount":250}`)}}}
	r.define(loop.Agent{Name: "echo"}, scripted(script.Reply{Text: "you said {{ input }}"}))
	r.define(loop.Agent{Name: "refund", Approve: []policy.Rule{{Tool: "refund", By: "manager"}}}, scripted(refund, script.Reply{Text: "All done."}))
	r.define(loop.Agent{Name: "loop", Limits: journal.Limits{Turns: 2}}, scripted(refund))
	r.define(loop.Agent{Name: "slow"}, modelFunc(r.slowly))
	for _, f := range setUp {
		f(r)
	}
	for name := range r.agents {
		c.Service.Agents = append(c.Service.Agents, service.Agent{Name: name, Kind: "agent"})
	}
	c.MCP.Agents = []mcphost.Agent{{Agent: service.Agent{Name: "echo"}}}
	c.Service.Store = r.store
	c.Logger = slog.New(slog.NewJSONHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c.Service.Runner = runner.New(runner.Config{
		Store: r.store, Pack: "shop", Redactor: redact.New(secret), Notify: c.Service.Webhook.URL != "",
		Agents: func(name string) (*runner.Agent, error) { return r.agents[name], nil },
	})
	r.Server = must(c.build())

	l := must(net.Listen("tcp", "127.0.0.1:0"))
	r.addr, r.url = l.Addr(), r.URL(l.Addr())
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.Serve(ctx, l) }()
	r.cancel, r.stop = cancel, sync.OnceFunc(func() {
		r.client.CloseIdleConnections()
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) define(definition loop.Agent, m model.Model) {
	definition.ToolGlobs = []string{"*"}
	refund := tool.Func(tool.Spec{Name: "refund"}, func(context.Context, struct {
		Amount int `json:"amount"`
	}) (string, error) {
		return "refunded", nil
	})
	r.agents[definition.Name] = must(runner.NewAgent(definition, refund, m))
}

func (r *rig) slowly(ctx context.Context, req *model.Request) (*model.Reply, error) {
	r.entered <- struct{}{}
	select {
	case <-r.release:
		req.OnDelta(model.Delta{Text: "at "})
		req.OnDelta(model.Delta{Text: "last"})
		return says("at last"), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// open sends "METHOD /path" as `curl -d` would. Headers come as name, value.
func (r *rig) open(token, route, body string, headers ...string) *http.Response {
	method, path, _ := strings.Cut(route, " ")
	req := must(http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body)))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return must(r.client.Do(req))
}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (r *rig) do(token, route, body string, headers ...string) answer {
	resp := r.open(token, route, body, headers...)
	defer resp.Body.Close()
	return answer{r.t, resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body)))}
}

// expect also holds every error to the one shape.
func (a answer) expect(status int, wants ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("status %d, want %d: %s", a.status, status, a.body)
	}
	var e struct{ Error journal.Error }
	if status >= 400 && (json.Unmarshal([]byte(a.body), &e) != nil || e.Error.Code == "" || e.Error.Message == "") {
		a.t.Errorf("not the error shape: %s", a.body)
	}
	contains(a.t, a.body, wants...)
	return a
}

func (a answer) lacks(texts ...string) {
	a.t.Helper()
	for _, text := range texts {
		if strings.Contains(a.body, text) {
			a.t.Errorf("%q is in %s", text, a.body)
		}
	}
}

func decode[T any](a answer) (v T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &v); err != nil {
		a.t.Fatal(err, a.body)
	}
	return v
}

func task(agent string) string { return `{"agent":"` + agent + `","input":"hi"}` }

func (r *rig) run(token, agent string) service.Result {
	r.t.Helper()
	return decode[service.Result](r.do(token, "POST /run", task(agent)).expect(200))
}

func (r *rig) queue(agent string) string {
	r.t.Helper()
	return decode[service.Result](r.do("", "POST /v1/runs", task(agent)).expect(202)).ID
}

type frame struct{ id, event, data string }

// frames reads a stream to its end.
func frames(body io.Reader) (all []frame) {
	var f frame
	for lines := bufio.NewScanner(body); lines.Scan(); {
		switch name, value, _ := strings.Cut(lines.Text(), ": "); name {
		case "id":
			f.id = value
		case "event":
			f.event = value
		case "data":
			f.data = value
			all, f = append(all, f), frame{}
		}
	}
	return all
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}
