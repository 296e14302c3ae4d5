// Package mcptools gives the peers the mock's tools, through the official MCP Go SDK.
package mcptools

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Session is one MCP session, shared by all runs, and its tool list.
type Session struct {
	Tools   []*mcp.Tool
	session *mcp.ClientSession
}

// Connect opens the session and lists the tools.
func Connect(ctx context.Context, url string, web *http.Client) (*Session, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "rig", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: web}, nil)
	if err != nil {
		return nil, err
	}
	list, err := session.ListTools(ctx, nil)
	if err != nil {
		return nil, err
	}
	return &Session{list.Tools, session}, nil
}

// Call calls a tool with JSON arguments, and returns its text.
func (s *Session) Call(ctx context.Context, name, args string) (string, error) {
	res, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(args)})
	if err != nil {
		return "", err
	}
	if res.IsError || len(res.Content) != 1 {
		return "", fmt.Errorf("tool %s failed", name)
	}
	return res.Content[0].(*mcp.TextContent).Text, nil
}
