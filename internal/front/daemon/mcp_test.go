package daemon

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/mcphost"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestShutdownLetsAnOpenToolCallFinish(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	runs := memstore.New()
	svc := service.New(service.Config{Runner: runner.New(runner.Config{Store: runs}), Store: runs})
	slow := tool.Func(tool.Spec{Name: "slow"}, func(ctx context.Context, _ struct{}) (string, error) {
		stop()
		for !svc.Drained() {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(50 * time.Millisecond) // for a wrong shutdown to cut the call off
		return "finished", ctx.Err()
	})
	server := must(NewMCP(svc, must(auth.NewTokens(nil, "", nil)), must(mcphost.NewTools("test", "1", slow)), Options{Addr: "127.0.0.1:0"}))
	listener := must(server.Listen())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, listener) }()

	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	transport := &mcp.StreamableClientTransport{Endpoint: server.URL(listener.Addr()), HTTPClient: client}
	options := &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"}
	session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, options))
	defer session.Close()
	result := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "slow"}))
	contains(t, model.TextOf(mcpwire.Parts(result.Content)), "finished")
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestAGuestCannotCallPlainTools(t *testing.T) {
	guest := func(*http.Request) (service.User, error) { return service.User{Name: "via:shop:42", Guest: true}, nil }
	handler := must(mcphost.NewTools("test", "1", tool.Join())).Handler(guest, 0)
	defer handler.Close()
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/mcp", nil))
	if answer.Code != http.StatusForbidden {
		t.Errorf("status %d: %s", answer.Code, answer.Body)
	}
}
