//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func TestRunsPastTheCapQueueAndPastTheQueueAreRefused(t *testing.T) {
	for _, era := range []string{protocol2025, protocol2026} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t).with("a", uses("block", `{}`)).with("asks", uses("refund", `{}`))
			r.load = service.Load{MaxRunning: 2, MaxQueued: 2}
			c := r.start().connect(r.overStdio(), era, mcp.ClientOptions{})
			expect(t, c.call("asks", hello), false, "is waiting for") // and takes no place meanwhile
			results := make(chan *mcp.CallToolResult)
			for range 4 {
				go func() { results <- c.call("a", hello) }()
				synctest.Wait()
			}
			queued := must(r.runner.Runs.List(t.Context(), store.Filter{}, journal.Queued))
			if len(r.blocked) != 2 || len(queued) != 2 {
				t.Fatalf("%d runs are at work, and %d queued", len(r.blocked), len(queued))
			}
			expect(t, c.call("a", hello), true, "2 runs are queued, which is the limit")

			must(r.runner.Cancel(t.Context(), queued[0].ID))
			expect(t, <-results, true, "cancelled")
			close(r.release)
			for range 3 {
				expect(t, <-results, false, "released")
			}
			time.Sleep(time.Second)
			expect(t, c.call("a", hello), false, "released")
		})
	}
}

// unclaimable is a store that takes new runs, and cannot hand them out while it is away.
type unclaimable struct {
	store.Store
	away atomic.Bool
}

func (s *unclaimable) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	if s.away.Load() {
		return nil, errors.New("the store is away")
	}
	return s.Store.Claim(ctx, id, wake)
}

func TestRunsThatAnOutageStrandedLeaveTheirPlacesInTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).with("a", echo)
		flaky := &unclaimable{Store: r.store}
		r.store, r.load = flaky, service.Load{MaxRunning: 1, MaxQueued: 1}
		c := r.start().connect(r.overStdio(), protocol2026, mcp.ClientOptions{})
		flaky.away.Store(true)
		for range 2 {
			must(r.service.Start(t.Context(), service.User{Name: "ann"}, service.Request{}))
		}
		time.Sleep(5 * time.Second)
		if r.faults.Load() != 2 {
			t.Errorf("%d faults were reported", r.faults.Load())
		}
		flaky.away.Store(false)
		expect(t, c.call("a", hello), false, "hello")
	})
}

func TestARunThatNeedsARetryIsAnErrorWithoutTheStatusToolToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := modelFunc{"down", func(*model.Request) (*model.Reply, error) {
			return nil, &model.Error{Fault: model.Transient, Message: "overloaded"}
		}}
		r := newRig(t).with("a", down)
		r.config.Agents[0].Dialect = &Dialect{}
		r.start()
		expect(t, r.connect(r.overStdio(), protocol2026, mcp.ClientOptions{}).call("a", hello), true, "overloaded")
	})
}

func TestACallerThatLeavesARoundHoldsItsThreadOnlyUntilTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const onThread = `{"message":"hello","thread":"t"}`
		r := newRig(t).with("a", borrowed).start()
		leaving := samplingClient(0)
		leaving.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
		if first := r.connect(r.overStdio(), protocol2026, leaving).call("a", onThread); len(first.InputRequests) != 1 {
			t.Fatalf("%+v", first)
		}
		c := r.start().connect(r.overStdio(), protocol2026, samplingClient(0))
		time.Sleep(loop.CallerTimeout - time.Second)
		expect(t, c.call("a", onThread), true, "which is waiting")
		time.Sleep(time.Second)
		expect(t, c.call("a", onThread), false, "finished after")
		failed := must(r.runner.Runs.List(t.Context(), store.Filter{}, journal.Failed))
		contains(t, string(encode(failed)), "no reply in time")
	})
}

func TestASamplingRequestThatIsNeverAnsweredIsWithdrawnForTheFallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).with("a", borrowed, echo).start()
		silent := func(ctx context.Context, _ *mcp.CreateMessageWithToolsRequest) (*mcp.CreateMessageWithToolsResult, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		c := r.connect(r.overStdio(), protocol2025, mcp.ClientOptions{CreateMessageWithToolsHandler: silent})
		began := time.Now()
		expect(t, c.call("a", hello), false, "hello")
		if took := time.Since(began); took < loop.CallerTimeout || took > loop.CallerTimeout+time.Second {
			t.Errorf("it took %v", took)
		}
	})
}
