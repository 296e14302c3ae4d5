// Command orders is the MCP server of a very small shop.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var confirm = flag.Bool("confirm", false, "ask a person before each refund")

type order struct {
	ID     string  `json:"id"`
	Item   string  `json:"item"`
	Total  float64 `json:"total"`
	Status string  `json:"status"`
}

var orders = map[string]order{
	"1001": {"1001", "a teapot", 35, "on its way"},
	"1002": {"1002", "an espresso machine", 250, "delivered"},
}

type lookup struct {
	OrderID string `json:"order_id"`
}

func getOrder(_ context.Context, _ *mcp.CallToolRequest, in lookup) (*mcp.CallToolResult, order, error) {
	found, ok := orders[in.OrderID]
	if !ok {
		return nil, found, fmt.Errorf("there is no order %q", in.OrderID)
	}
	return nil, found, nil
}

type search struct {
	Query string `json:"query"`
}

type help struct {
	Article string `json:"article"`
}

func searchHelp(_ context.Context, _ *mcp.CallToolRequest, in search) (*mcp.CallToolResult, help, error) {
	switch query := strings.ToLower(in.Query); {
	case strings.Contains(query, "deliver"), strings.Contains(query, "ship"):
		return nil, help{"Delivery takes two to four working days."}, nil
	case strings.Contains(query, "return"), strings.Contains(query, "refund"):
		return nil, help{"You can return anything within 30 days."}, nil
	}
	return nil, help{}, errors.New("no article matches")
}

type refund struct {
	OrderID string  `json:"order_id"`
	Amount  float64 `json:"amount"`
}

type receipt struct {
	ID       string  `json:"id"`
	Refunded float64 `json:"refunded"`
}

func refundOrder(_ context.Context, req *mcp.CallToolRequest, in refund) (*mcp.CallToolResult, any, error) {
	if found, ok := orders[in.OrderID]; !ok || in.Amount <= 0 || in.Amount > found.Total {
		return nil, nil, fmt.Errorf("order %q cannot be refunded %v", in.OrderID, in.Amount)
	}
	if *confirm {
		answer, asked := req.Params.InputResponses["confirm"].(*mcp.ElicitResult)
		if !asked {
			return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"confirm": &mcp.ElicitParams{
				Message: fmt.Sprintf("Refund %v for order %s?", in.Amount, in.OrderID),
				RequestedSchema: map[string]any{
					"type": "object", "required": []string{"confirm"},
					"properties": map[string]any{"confirm": map[string]any{"type": "boolean"}},
				},
			}}}, nil, nil
		}
		if answer.Action != "accept" || answer.Content["confirm"] != true {
			return nil, nil, errors.New("the refund was not confirmed")
		}
	}
	// A real shop would pay here, with req.Params.Meta["troupe/call-id"] as the idempotency key.
	return nil, receipt{in.OrderID, in.Amount}, nil
}

func main() {
	flag.Parse()
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true}
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "get_order", Description: "Look an order up.", Annotations: reads}, getOrder)
	mcp.AddTool(server, &mcp.Tool{Name: "search_help", Description: "Search the help articles.", Annotations: reads}, searchHelp)
	mcp.AddTool(server, &mcp.Tool{Name: "refund_order", Description: "Refund an order.", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)}}, refundOrder)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
