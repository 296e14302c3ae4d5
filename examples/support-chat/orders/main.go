// Command orders is the MCP server of a shop with two customers.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type order struct {
	ID     string  `json:"id"`
	Item   string  `json:"item"`
	Total  float64 `json:"total"`
	Status string  `json:"status"`
}

var orders = map[lookup]order{
	{"customer-1", "1001"}: {"1001", "a teapot", 35, "on its way"},
	{"customer-2", "1002"}: {"1002", "an espresso machine", 250, "delivered"},
}

type lookup struct {
	Customer string `json:"customer"`
	OrderID  string `json:"order_id"`
}

func getOrder(_ context.Context, _ *mcp.CallToolRequest, in lookup) (*mcp.CallToolResult, order, error) {
	found, ok := orders[in]
	if !ok {
		return nil, found, fmt.Errorf("this customer has no order %q", in.OrderID)
	}
	return nil, found, nil
}

type refund struct {
	lookup
	Amount float64 `json:"amount"`
}

type receipt struct {
	ID       string  `json:"id"`
	Refunded float64 `json:"refunded"`
}

func refundOrder(_ context.Context, _ *mcp.CallToolRequest, in refund) (*mcp.CallToolResult, receipt, error) {
	if found, ok := orders[in.lookup]; !ok || in.Amount <= 0 || in.Amount > found.Total {
		return nil, receipt{}, fmt.Errorf("order %q cannot be refunded %v", in.OrderID, in.Amount)
	}
	// A real shop would pay here, with the request's _meta["troupe/call-id"] as the idempotency key.
	return nil, receipt{in.OrderID, in.Amount}, nil
}

func main() {
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true}
	destroys := &mcp.ToolAnnotations{DestructiveHint: new(true)}
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "get_order", Description: "Look an order up.", Annotations: reads}, getOrder)
	mcp.AddTool(server, &mcp.Tool{Name: "refund_order", Description: "Refund an order.", Annotations: destroys}, refundOrder)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
