package replay

import (
	"context"
	"sync"

	"github.com/troupe/troupe/tool"
)

// hasTools reports whether a test lists or calls any tool.
func (t *Test) hasTools() bool {
	for range t.allCalls() {
		return true
	}
	return len(t.Tools) > 0
}

// lazyTools builds an agent's own tools only when they are listed, since most tests need no server.
type lazyTools struct {
	tool.Set // nil: nothing calls these
	build    func() (tool.Set, error)
}

func newLazyTools(build func() (tool.Set, error)) *lazyTools {
	return &lazyTools{build: sync.OnceValues(build)}
}

func (l *lazyTools) List(ctx context.Context) ([]tool.Spec, error) {
	specs, _, err := l.ListWithServers(ctx)
	return specs, err
}

func (l *lazyTools) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	set, err := l.build()
	if set == nil || err != nil {
		return nil, nil, err
	}
	return tool.ListWithServers(ctx, set)
}

// ownTools offers a live model the agent's own tools. The recording still answers, so no call reaches a server.
type ownTools struct {
	*recordedTools
	own tool.Set
}

func (t *ownTools) List(ctx context.Context) ([]tool.Spec, error) { return t.own.List(ctx) }

func (t *ownTools) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	return tool.ListWithServers(ctx, t.own)
}
