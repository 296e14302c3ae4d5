//nolint:staticcheck // Sampling is deprecated in 2026-07-28, and still part of it.
package mcphost

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
)

const pingTimeout = 5 * time.Second

var errCallerGone = errors.New("the caller has gone away")

// converse sends a caller of 2025-11-25 the requests that a run has for it. It returns
// when the run is over or, unless it is a task, when it needs someone else.
func (h *host) converse(ctx context.Context, p *peer, id string, asTask bool) (*service.Result, error) {
	asked := map[string]bool{} // a question that the caller could not answer is left for others
	for {
		var waits []service.Wait
		run, err := h.service.Until(ctx, p.user, id, func(run *service.Result) bool {
			waits = slices.DeleteFunc(p.owes(run), func(w service.Wait) bool { return asked[w.ID] })
			return over(run) || run.AtRest() && (len(waits) > 0 || !asTask)
		})
		if err != nil || len(waits) == 0 {
			return run, err
		}
		requests, err := h.requests(ctx, p, waits)
		if err != nil {
			return nil, err
		}
		var all sync.WaitGroup
		faults := make([]error, len(waits))
		for i, w := range waits {
			asked[w.ID] = true
			if request := requests[w.ID]; request != nil {
				if asTask {
					request.(mcp.Params).SetMeta(relatedTo(id))
				}
				all.Go(func() { faults[i] = h.ask(ctx, p, w, request) })
			}
		}
		all.Wait()
		if err := errors.Join(faults...); err != nil {
			return nil, err
		}
	}
}

// ask sends one request, and gives the run the response.
func (h *host) ask(ctx context.Context, p *peer, w service.Wait, request mcp.InputRequest) error {
	asking, withdraw := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer withdraw()
	watcher.Go(func() {
		// Someone else may answer first, or the wait may time out. Any fault shows at the next look.
		_, _ = h.service.Until(asking, p.user, w.Root, func(run *service.Result) bool {
			return !slices.ContainsFunc(run.Waiting, func(open service.Wait) bool { return open.ID == w.ID })
		})
		withdraw()
	})

	response, failure := p.send(asking, request)
	switch {
	case failure == nil:
		if err := h.answer(ctx, p, w, response); !refused(err) {
			return err
		}
	case asking.Err() != nil:
		return ctx.Err()
	case !p.present(ctx):
		return errCallerGone // the wait stays open for whoever follows the run next
	case w.Kind == journal.Completion:
		return unlessLate(h.service.Supply(ctx, p.user, w, nil, failure))
	}
	return nil
}

func (p *peer) send(ctx context.Context, request mcp.InputRequest) (mcp.InputResponse, error) {
	if question, ok := request.(*mcp.ElicitParams); ok {
		return p.session.Elicit(ctx, question)
	}
	return p.session.CreateMessageWithTools(ctx, request.(*mcp.CreateMessageWithToolsParams))
}

// present tells a caller that refused a request from one that never got it.
func (p *peer) present(ctx context.Context) bool {
	ctx, stop := context.WithTimeout(ctx, pingTimeout)
	defer stop()
	return p.session.Ping(ctx, nil) == nil
}
