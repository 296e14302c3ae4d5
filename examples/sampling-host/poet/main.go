// Command poet is an MCP server that writes with its client's model.
//
//nolint:staticcheck // Sampling is deprecated in the newer era, and still part of both.
package main

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type commission struct {
	Subject string `json:"subject"`
}

// compose is called twice: first it asks for a completion, and then it has one.
func compose(_ context.Context, req *mcp.CallToolRequest, in commission) (*mcp.CallToolResult, any, error) {
	if verse, ok := req.Params.InputResponses["verse"].(*mcp.CreateMessageWithToolsResult); ok {
		return &mcp.CallToolResult{Content: verse.Content}, nil, nil
	}
	prompt := &mcp.TextContent{Text: "Write one line of verse about " + in.Subject + "."}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"verse": &mcp.CreateMessageWithToolsParams{
		Messages:  []*mcp.SamplingMessageV2{{Role: "user", Content: []mcp.Content{prompt}}},
		MaxTokens: 100,
	}}}, nil, nil
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "poet", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "compose", Description: "Compose a line of verse.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, compose)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
