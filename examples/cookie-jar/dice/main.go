// Command dice is an MCP server that rolls dice.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var seed = flag.Uint64("seed", 0, "load the dice, so that the same throw always has the same outcome")

type throw struct {
	Dice string `json:"dice" jsonschema:"how many dice, and of how many sides, such as 3d20"`
}

type outcome struct {
	Rolls []int `json:"rolls"`
	Total int   `json:"total"`
}

func roll(_ context.Context, _ *mcp.CallToolRequest, in throw) (*mcp.CallToolResult, outcome, error) {
	var count, sides int
	var out outcome
	if _, err := fmt.Sscanf(in.Dice, "%dd%d", &count, &sides); err != nil || count < 1 || count > 100 || sides < 2 || sides > 1000 {
		return nil, out, fmt.Errorf("cannot roll %q: write 1 to 100 dice of 2 to 1000 sides, such as 3d20", in.Dice)
	}
	random := rand.New(rand.NewPCG(cmp.Or(*seed, rand.Uint64()), 0))
	for range count {
		face := 1 + random.IntN(sides)
		out.Rolls, out.Total = append(out.Rolls, face), out.Total+face
	}
	return nil, out, nil
}

func secretCode(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "SNAKE-EYES"}}}, nil, nil
}

func main() {
	flag.Parse()
	harmless := &mcp.ToolAnnotations{ReadOnlyHint: true}
	server := mcp.NewServer(&mcp.Implementation{Name: "dice", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "roll", Description: "Roll dice.", Annotations: harmless}, roll)
	mcp.AddTool(server, &mcp.Tool{Name: "secret_code", Description: "Tell the dice's secret code.", Annotations: harmless}, secretCode)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
