// Command orders is an MCP server with 5,000 made-up orders, of which three are double charges.
package main

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type order struct {
	ID    int `json:"id"`
	Cart  int `json:"cart"`
	Total int `json:"total"`
}

type orders struct {
	Orders []order `json:"orders"`
}

type refund struct {
	ID     int `json:"id"`
	Amount int `json:"amount"`
}

func listOrders(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, orders, error) {
	var all orders
	for id := 1; id <= 5000; id++ {
		cart := id
		if id%1300 == 0 {
			cart--
		}
		all.Orders = append(all.Orders, order{ID: id, Cart: cart, Total: 10 + cart%120})
	}
	return nil, all, nil
}

func refundOrder(_ context.Context, _ *mcp.CallToolRequest, r refund) (*mcp.CallToolResult, refund, error) {
	return nil, r, nil
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "orders", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{
		Name: "list_orders", Description: "Returns every order.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)},
	}, listOrders)
	mcp.AddTool(server, &mcp.Tool{
		Name: "refund_order", Description: "Pays an amount of an order back.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)},
	}, refundOrder)
	if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}
