package mcphost_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const (
	schema     = `{"type":"object","properties":{"z":{"maximum":9007199254740993},"a":{}}}`
	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	listTools  = `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`
)

// panicky is a Set that, unlike a Func, lets a panic out.
type panicky struct{ tool.Set }

func (panicky) Call(context.Context, *tool.Call) (*tool.Result, error) { panic("boom") }

func define(name string, fn func(context.Context) (any, error)) tool.Set {
	return tool.Func(tool.Spec{Name: name, Description: name, Input: []byte(schema), ReadOnly: true},
		func(ctx context.Context, _ struct{}) (any, error) { return fn(ctx) })
}

func newServer(t *testing.T, more ...tool.Set) *mcphost.Server {
	t.Helper()
	server, err := mcphost.NewTools("test", "1", tool.Join(tool.Join(more...),
		define("who", func(ctx context.Context) (any, error) {
			user, overHTTP := mcphost.Sender(ctx)
			mcphost.RelateTask(ctx, "task-1")
			return fmt.Sprint(user.Name, user.Roles, overHTTP, " ", tool.CallOf(ctx).Key), nil
		}),
		define("fail", func(context.Context) (any, error) { return nil, errors.New("no stock") }),
		define("list", func(context.Context) (any, error) { return []int{1}, nil }),
		define("park", func(context.Context) (any, error) { return &tool.Result{Pending: &tool.Pending{}}, nil }),
		panicky{define("panic", nil)},
	))
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func listen(t *testing.T, server *mcphost.Server) (url string) {
	handler := server.Handler(nil, 0)
	web := httptest.NewServer(handler)
	t.Cleanup(func() {
		handler.Close()
		web.Close()
	})
	return web.URL
}

func connect(t *testing.T, transport mcp.Transport, era string) *mcp.ClientSession {
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: era})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	if got := session.InitializeResult().ProtocolVersion; got != era {
		t.Fatalf("speaking %s, want %s", got, era)
	}
	return session
}

func stdio(ctx context.Context, t *testing.T, server *mcphost.Server) mcp.Transport {
	near, far := net.Pipe()
	done := make(chan error)
	go func() { done <- server.Stdio(ctx, far, far) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return &mcp.IOTransport{Reader: near, Writer: near}
}

func outcome(ctx context.Context, session *mcp.ClientSession, name string) string {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name, Meta: mcp.Meta{mcpwire.CallIDKey: "k1"}})
	if err != nil {
		return "protocol error: " + err.Error()
	}
	return fmt.Sprintf("%s error=%v structured=%v task=%v", model.TextOf(mcpwire.Parts(result.Content)),
		result.IsError, result.StructuredContent, result.Meta[mcpwire.RelatedTaskKey])
}

func TestEveryOutcomeCrossesBothTransportsInBothEras(t *testing.T) {
	url := listen(t, newServer(t))
	for _, era := range []string{mcpwire.Protocol2025, mcpwire.Protocol2026} {
		for overHTTP, transport := range map[bool]mcp.Transport{true: &mcp.StreamableClientTransport{Endpoint: url}, false: stdio(t.Context(), t, newServer(t))} {
			session := connect(t, transport, era)
			for name, want := range map[string]string{
				"who":    fmt.Sprintf("[] %v k1 error=false structured=<nil> task=map[taskId:task-1]", overHTTP),
				"fail":   "no stock error=true",
				"list":   "[1] error=false structured=<nil>",
				"park":   "only inside a run error=true",
				"panic":  "panicked: boom",
				"absent": "unknown tool",
			} {
				if got := outcome(t.Context(), session, name); !strings.Contains(got, want) {
					t.Errorf("%s, HTTP %v, %s: got %s, want %s", era, overHTTP, name, got, want)
				}
			}
			session.Close()
		}
	}
}

func TestTheConformanceSuitePassesInBothEras(t *testing.T) {
	conformance := testenv.NodeProgram(t, "conformance")
	url := listen(t, newServer(t))
	for _, era := range []string{mcpwire.Protocol2025, mcpwire.Protocol2026} {
		for _, scenario := range []string{"tools-list", "dns-rebinding-protection"} {
			cmd := exec.CommandContext(t.Context(), conformance, "server", "--url", url, "--spec-version", era, "--scenario", scenario)
			cmd.Dir = t.TempDir()
			if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "SUCCESS") {
				t.Errorf("%s, %s: %v\n%s", era, scenario, err, out)
			}
		}
	}
}

func post(h http.Handler, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "http://localhost/mcp", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if host := r.Header.Get("Host"); host != "" {
		r.Host = host
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func newHandler(t *testing.T, maxBodyBytes int) http.Handler {
	h := newServer(t).Handler(func(r *http.Request) (service.User, error) {
		name, role, _ := strings.Cut(r.Header.Get("Authorization"), "/")
		if name == "wrong" {
			return service.User{}, errors.New("unknown token")
		}
		return service.User{Name: name, Roles: strings.Fields(role)}, nil
	}, maxBodyBytes)
	t.Cleanup(func() { h.Close() })
	return h
}

func TestTheHandlerRefusesStrangersAndLargeBodies(t *testing.T) {
	h := newHandler(t, 1000)
	for _, c := range []struct {
		want    int
		headers []string
	}{
		{200, []string{"Host", "[::1]:80"}},
		{403, []string{"Origin", "http://localhost:3000"}},
		{200, []string{"Host", "tools.example", "Origin", "https://tools.example", "Authorization", "ops"}},
		{401, []string{"Authorization", "wrong"}},
		{403, []string{"Host", "tools.example", "Origin", "http://tools.example"}},
		{403, []string{"Origin", "null"}},
		{403, []string{"Origin", "https://other.example", "Authorization", "ops"}},
	} {
		if got := post(h, initialize, c.headers...); got.Code != c.want {
			t.Errorf("%v: got %d %s", c.headers, got.Code, got.Body)
		}
	}
	if got := post(h, strings.Repeat(" ", 1000)+initialize); got.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("a large body got %d", got.Code)
	}
	offMachine := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})))
	})
	if got := post(offMachine, initialize); got.Code != http.StatusForbidden {
		t.Errorf("a request that only claims to be for localhost got %d", got.Code)
	}
}

func TestASessionBelongsToItsCallerAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, 0)
		id := post(h, initialize, "Authorization", "ops/manager").Header().Get("Mcp-Session-Id")
		as := func(token, body string) *httptest.ResponseRecorder {
			return post(h, body, "Authorization", token, "Mcp-Session-Id", id)
		}
		if got := as("ops/clerk", `{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"who"}}`).Body.String(); !strings.Contains(got, "ops[clerk] true") {
			t.Errorf("the tool did not see this request's roles: %s", got)
		}
		if got := as("ops", listTools).Body.String(); !strings.Contains(got, schema) || !strings.Contains(got, `"readOnlyHint":true`) {
			t.Errorf("the schema or the annotations changed: %s", got)
		}
		if got := as("guest", listTools); got.Code != http.StatusForbidden {
			t.Errorf("another caller got %d", got.Code)
		}
		time.Sleep(31 * time.Minute)
		if got := as("ops", listTools); got.Code != http.StatusNotFound {
			t.Errorf("an idle session got %d", got.Code)
		}
	})
}

func TestStoppingStdioCancelsAnOpenCall(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stuck := define("stuck", func(ctx context.Context) (any, error) {
		stop()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	session := connect(t, stdio(ctx, t, newServer(t, stuck)), mcpwire.Protocol2025)
	if got := outcome(t.Context(), session, "stuck"); !strings.HasPrefix(got, "protocol error") {
		t.Error(got)
	}
}
