package mcphost

import (
	"cmp"
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
)

// progressBacklog is how many reports wait for a slow caller. Later ones are dropped, so
// that it holds up no run.
const progressBacklog = 64

// reportProgress tells a caller that asked for it how a run is going, until stop is called.
func (h *host) reportProgress(ctx context.Context, p *peer, id string) (stop func()) {
	token := p.meta["progressToken"]
	if token == nil {
		return func() {}
	}
	const end = "" // no report is empty
	reports := make(chan string, progressBacklog)
	tell := func(report string) {
		select {
		case reports <- report:
		default:
		}
	}
	unobserve, err := h.service.Observe(ctx, p.user, id, service.Observer{
		Event: func(e journal.Event) {
			if report := reportOf(e); report != "" {
				tell(report)
			}
		},
		Delta: func(d service.Delta) {
			if d.Call != "" {
				tell(d.Text)
			}
		},
	})
	if err != nil {
		return func() {} // the call itself meets the same error
	}
	var sender sync.WaitGroup
	sender.Go(func() {
		count := 0.0
		for report := <-reports; report != end; report = <-reports {
			count++
			// A caller that cannot be reached shows in the call itself.
			_ = p.session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: token, Progress: count, Message: report,
			})
		}
	})
	return func() {
		unobserve()
		reports <- end
		sender.Wait()
	}
}

// reportOf words an event. A guest's name no model or tool.
func reportOf(e journal.Event) string {
	switch b := e.Body.(type) {
	case *journal.RunStarted:
		return b.Agent + " started run " + e.Run
	case *journal.ModelReplied:
		return cmp.Or(b.Model, "the model") + " replied"
	case *journal.ToolStarted:
		return "calling " + cmp.Or(b.Tool, "a tool")
	case *journal.ToolFinished:
		return cmp.Or(b.Tool, "a tool") + " finished"
	}
	return ""
}
