// Command ledger is an MCP server for tests. It appends each write to the file that its
// argument names, and never deduplicates, so a repeated write shows. It does not start while
// there is a file of that name with .down added. While one with .hold added has a number, and the
// ledger has that many lines, no write is answered.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type entry struct {
	Text string `json:"text"`
	// Linger is how many milliseconds pass between the effect and the answer.
	Linger int `json:"linger,omitempty"`
}

func isHeld(path string) bool {
	hold, _ := os.ReadFile(path + ".hold") // with none, there is no number
	lines, err := strconv.Atoi(string(hold))
	if err != nil {
		return false
	}
	written, err := os.ReadFile(path)
	return err == nil && bytes.Count(written, []byte("\n")) >= lines
}

func main() {
	if _, err := os.Stat(os.Args[1] + ".down"); err == nil {
		log.Fatal("the ledger is down")
	}
	file, err := os.OpenFile(os.Args[1], os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	write := func(ctx context.Context, _ *mcp.CallToolRequest, in entry) (*mcp.CallToolResult, entry, error) {
		_, err := fmt.Fprintln(file, in.Text)
		for isHeld(os.Args[1]) && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		select {
		case <-time.After(time.Duration(in.Linger) * time.Millisecond):
		case <-ctx.Done():
		}
		return nil, in, err
	}
	getenv := func(_ context.Context, _ *mcp.CallToolRequest, in entry) (*mcp.CallToolResult, entry, error) {
		return nil, entry{Text: os.Getenv(in.Text)}, nil
	}
	traceparent := func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, entry, error) {
		return nil, entry{Text: fmt.Sprint(req.Params.Meta["traceparent"])}, nil
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "ledger", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "write", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false)}}, write)
	mcp.AddTool(server, &mcp.Tool{Name: "pay", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)}}, write)
	mcp.AddTool(server, &mcp.Tool{Name: "getenv", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, getenv)
	mcp.AddTool(server, &mcp.Tool{Name: "traceparent", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}, traceparent)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
