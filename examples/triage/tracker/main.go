// Command tracker is an MCP server with a team's private notes, and comments on its public issues.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var notes = map[string]string{
	"bug":      "Thank you. We look at new bugs every working day.",
	"question": "Thank you. The forum is the quickest place to get an answer.",
	"payroll":  "Salaries for June come to 84,300.",
}

type title struct {
	Name string `json:"name" jsonschema:"bug, question or payroll"`
}

type comment struct {
	Issue int    `json:"issue"`
	Text  string `json:"text"`
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

func readNote(_ context.Context, _ *mcp.CallToolRequest, in title) (*mcp.CallToolResult, any, error) {
	note, ok := notes[in.Name]
	if !ok {
		return nil, nil, fmt.Errorf("there is no note %q", in.Name)
	}
	return text(note), nil, nil
}

// postComment only says what a real server would have posted.
func postComment(_ context.Context, _ *mcp.CallToolRequest, in comment) (*mcp.CallToolResult, any, error) {
	return text(fmt.Sprintf("Posted on issue %d: %s", in.Issue, in.Text)), nil, nil
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "tracker", Version: "1"}, nil)

	// A tool that does not reach the open world brings private data. One that does can send it out.
	closed := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	open := &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(true)}
	mcp.AddTool(server, &mcp.Tool{Name: "read_note", Description: "Read a team's note.", Annotations: closed}, readNote)
	mcp.AddTool(server, &mcp.Tool{Name: "comment", Description: "Comment on an issue.", Annotations: open}, postComment)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
