package mcpclient

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// naming is a server whose tools answer with their own names.
func naming(tools ...string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "naming"}, nil)
	for _, name := range tools {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name}}}, nil
			})
	}
	return server
}

func TestAToolThatHasItsServersPrefixDoesNotGetItTwice(t *testing.T) {
	r := newRig(t, Server{Name: "mem", InProcess: naming("mem__add", "get", "mem__get", "fs__read")})
	want := map[string]string{
		"mem__add": "mem__add", "mem__get": "get", "mem__mem__get": "mem__get", "mem__fs__read": "fs__read",
	}
	for full, own := range want {
		if got := r.text(nil, full, `{}`); got != own || !r.has(full) || len(r.names()) != len(want) {
			t.Errorf("%s called %s, want %s; the tools are %v", full, got, own, r.names())
		}
	}
}

func TestOnlyEnabledToolsAreListed(t *testing.T) {
	r := newRig(t, Server{
		Name: "s", InProcess: naming("get_a", "get_secret", "drop"),
		EnabledTools: []string{"get_*"}, DisabledTools: []string{"get_secret"},
	})
	if got := strings.Join(r.names(), " "); got != "s__get_a" {
		t.Error(got)
	}
}
