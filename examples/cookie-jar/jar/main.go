// Command jar is an MCP server that keeps cookies for as long as it runs.
package main

import (
	"context"
	"errors"
	"log"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type batch struct {
	Count int64 `json:"count" jsonschema:"how many cookies to add"`
}

type contents struct {
	Cookies int64 `json:"cookies"`
}

func main() {
	var cookies atomic.Int64
	server := mcp.NewServer(&mcp.Implementation{Name: "jar", Version: "1"}, nil)

	// Adding is a write that destroys nothing, so it needs no approval.
	mcp.AddTool(server, &mcp.Tool{Name: "add_cookies", Description: "Put cookies in the jar.", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false)}},
		func(_ context.Context, _ *mcp.CallToolRequest, in batch) (*mcp.CallToolResult, contents, error) {
			if in.Count < 1 {
				return nil, contents{}, errors.New("add at least one cookie")
			}
			return nil, contents{cookies.Add(in.Count)}, nil
		})
	mcp.AddTool(server, &mcp.Tool{Name: "secret_code", Description: "Tell the jar's secret code.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "GINGER-SNAP"}}}, nil, nil
		})
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
