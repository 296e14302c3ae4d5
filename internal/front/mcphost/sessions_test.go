package mcphost

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/service"
)

func TestAFloodOfSessionsEndsOnlyItsOwnOldest(t *testing.T) {
	r := newRig(t).with("helper", uses("read", "{}")).start()
	handler := r.server.Handler(func(req *http.Request) (service.User, error) {
		return service.User{Name: req.Header.Get("User")}, nil
	}, 0)
	defer handler.Close()
	const room = 10
	handler.sessions.limit = room * sessionOverhead
	server := httptest.NewServer(handler)
	defer server.Close()

	post := func(user, session, method, params string) (status int, id, body string) {
		message := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
		req := must(http.NewRequest(http.MethodPost, server.URL, strings.NewReader(message)))
		req.Header = http.Header{
			"User": {user}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		}
		if session != "" {
			req.Header.Set("Mcp-Session-Id", session)
		}
		resp, err := server.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		return resp.StatusCode, resp.Header.Get("Mcp-Session-Id"), string(must(io.ReadAll(resp.Body)))
	}
	open := func(user, name string) (id, body string) {
		const greeting = `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":%q,"version":"1"}}`
		_, id, body = post(user, "", "initialize", fmt.Sprintf(greeting, name))
		return id, body
	}

	quiet, _ := open("quiet", "test")
	var flood []string
	for range 10 * room {
		id, _ := open("flood", "test")
		flood = append(flood, id)
	}
	late, _ := open("late", "test")
	for _, s := range []struct {
		user, id string
		want     int
	}{{"quiet", quiet, 200}, {"late", late, 200}, {"flood", flood[len(flood)-1], 200}, {"flood", flood[0], 404}} {
		if status, _, body := post(s.user, s.id, "ping", "{}"); status != s.want {
			t.Errorf("a session of %s gets %d, want %d: %s", s.user, status, s.want, body)
		}
	}
	handler.sessions.mu.Lock()
	if n := len(handler.sessions.all); n > room {
		t.Errorf("%d sessions are open", n)
	}
	handler.sessions.mu.Unlock()
	_, body := open("flood", strings.Repeat("x", maxGreetingBytes))
	contains(t, body, "may be up to")
}
