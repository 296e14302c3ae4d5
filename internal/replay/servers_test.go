package replay

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/tool"
)

// mortalOrders is orders on a server that can go down, beside another that stays up.
type mortalOrders struct {
	*orders
	down       atomic.Bool
	freshLists atomic.Int32
}

func (o *mortalOrders) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	if tool.WantsFreshList(ctx) {
		o.freshLists.Add(1)
	}
	specs := []tool.Spec{{Name: "stock__count", ReadOnly: true}}
	if o.down.Load() {
		return specs, []tool.Server{{Name: "orders", Down: "it has exited"}}, nil
	}
	return append(specs, o.specs...), nil, nil
}

func TestAnApprovedCallReplaysThoughItsServerWasDownAtTheNextTurn(t *testing.T) {
	for name, failure := range map[string]error{"after the call": nil, "just before it": tool.ErrNotStarted} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, `version: 1
models: {m: {provider: script, replies: [{call: {tool: orders__refund}, repeat: 2}, Done.]}}
servers: {orders: {command: ./absent}, stock: {command: ./absent}}
agents: {support: {tools: [orders__*, stock__*], approve: [orders__refund]}}
`)
			server := &mortalOrders{orders: r.orders}
			r.options.Tools = func(string, func() (tool.Set, error)) (tool.Set, error) { return server, nil }
			r.orders.on("orders__refund", func(context.Context, *tool.Call) (*tool.Result, error) {
				server.down.Store(true)
				return tool.Text("Refunded."), failure
			})
			run := r.run(runner.Input{}, approve)
			if run.Status != journal.Completed {
				t.Fatalf("%+v", run)
			}
			r.save(run)
			contains(t, r.saved(), "down: [orders]", "outcome: no_such_tool")
			if n := server.freshLists.Load(); n != 1 {
				t.Errorf("three turns with one approval, and their replay, asked the servers afresh %d times", n)
			}
		})
	}
}
