package mcpserve_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/front/mcpserve"
	"github.com/troupe/troupe/internal/mcpwire"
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

func newServer(t *testing.T, more ...tool.Set) *mcp.Server {
	t.Helper()
	server, err := mcpserve.NewServer("test", "1", tool.Join(tool.Join(more...),
		define("who", func(ctx context.Context) (any, error) {
			caller, overHTTP := mcpserve.CallerOf(ctx)
			mcpserve.RelateTask(ctx, "task-1")
			return fmt.Sprint(caller, overHTTP, " ", tool.CallOf(ctx).Key), nil
		}),
		define("fail", func(context.Context) (any, error) { return nil, errors.New("no stock") }),
		define("list", func(context.Context) (any, error) { return []int{1}, nil }),
		define("park", func(context.Context) (any, error) { return &tool.Result{Pending: &tool.Pending{}}, nil }),
		panicky{define("panic", nil)},
	), mcpserve.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func listen(ctx context.Context, t *testing.T, handler http.Handler) (url string, done <-chan struct{}) {
	t.Helper()
	ready, stopped := make(chan string, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		defer close(ready)
		if err := mcpserve.ListenAndServe(ctx, "127.0.0.1:0", handler, func(url string) { ready <- url }); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-stopped })
	return <-ready, stopped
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

func stdio(ctx context.Context, t *testing.T, server *mcp.Server) mcp.Transport {
	near, far := net.Pipe()
	done := make(chan error)
	go func() { done <- mcpserve.Stdio(ctx, server, far, far) }()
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
	url, _ := listen(t.Context(), t, mcpserve.Handler(newServer(t), mcpserve.Options{}))
	for _, era := range []string{mcpwire.Classic, mcpwire.Modern} {
		for overHTTP, transport := range map[bool]mcp.Transport{true: &mcp.StreamableClientTransport{Endpoint: url}, false: stdio(t.Context(), t, newServer(t))} {
			session := connect(t, transport, era)
			for name, want := range map[string]string{
				"who":    fmt.Sprintf("{ [] false} %v k1 error=false structured=<nil> task=map[taskId:task-1]", overHTTP),
				"fail":   "no stock error=true",
				"list":   "[1] error=false structured=<nil>",
				"park":   "only inside a run error=true",
				"panic":  "panicked: boom",
				"absent": "not found",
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
	url, _ := listen(t.Context(), t, mcpserve.Handler(newServer(t), mcpserve.Options{}))
	for _, era := range []string{mcpwire.Classic, mcpwire.Modern} {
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

func newHandler(t *testing.T, opts mcpserve.Options) http.Handler {
	opts.Authenticate = func(r *http.Request) (mcpserve.Caller, error) {
		name, role, _ := strings.Cut(r.Header.Get("Authorization"), "/")
		if name == "wrong" {
			return mcpserve.Caller{}, errors.New("unknown token")
		}
		return mcpserve.Caller{Name: name, Roles: strings.Fields(role)}, nil
	}
	h := mcpserve.Handler(newServer(t), opts)
	t.Cleanup(func() { h.(io.Closer).Close() })
	return h
}

func TestTheHandlerRefusesStrangersAndLargeBodies(t *testing.T) {
	h := newHandler(t, mcpserve.Options{MaxBody: 1000})
	for _, c := range []struct {
		want    int
		headers []string
	}{
		{200, []string{"Host", "[::1]:80", "Origin", "http://localhost:3000"}},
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
		h := newHandler(t, mcpserve.Options{})
		id := post(h, initialize, "Authorization", "ops/manager").Header().Get("Mcp-Session-Id")
		as := func(token, body string) *httptest.ResponseRecorder {
			return post(h, body, "Authorization", token, "Mcp-Session-Id", id)
		}
		if got := as("ops/clerk", `{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"who"}}`).Body.String(); !strings.Contains(got, "{ops [clerk] false} true") {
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

func TestShutdownLetsAnOpenCallFinish(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var url string
	slow := define("slow", func(ctx context.Context) (any, error) {
		stop()
		for healthy(ctx, url) {
			time.Sleep(time.Millisecond)
		}
		return "finished", ctx.Err()
	})
	url, done := listen(ctx, t, mcpserve.Handler(newServer(t, slow), mcpserve.Options{}))
	if !healthy(ctx, url) {
		t.Error("not healthy")
	}
	session := connect(t, &mcp.StreamableClientTransport{Endpoint: url}, mcpwire.Classic)
	if got := outcome(t.Context(), session, "slow"); !strings.HasPrefix(got, "finished") {
		t.Error(got)
	}
	<-done
}

func healthy(ctx context.Context, url string) bool {
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(url, "mcp")+"health", nil)
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var health struct{ Status string }
	return json.NewDecoder(response.Body).Decode(&health) == nil && health.Status == "ok"
}

func TestStoppingStdioCancelsAnOpenCall(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stuck := define("stuck", func(ctx context.Context) (any, error) {
		stop()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	session := connect(t, stdio(ctx, t, newServer(t, stuck)), mcpwire.Classic)
	if got := outcome(t.Context(), session, "stuck"); !strings.HasPrefix(got, "protocol error") {
		t.Error(got)
	}
}
