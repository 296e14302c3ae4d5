package runner

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/tool"
)

// keptListings is how many lists of tools an agent keeps a Toolset for. A server may show
// users different tools, but seldom in more than a few ways.
const keptListings = 8

// listing is what an agent's servers listed, and what the agent makes of it.
type listing struct {
	available []tool.Spec
	servers   []tool.Server
	toolset   *loop.Toolset
}

func (l *listing) is(available []tool.Spec, servers []tool.Server) bool {
	return slices.Equal(l.servers, servers) &&
		(sameSlice(l.available, available) || reflect.DeepEqual(l.available, available))
}

// Toolset returns the tools that an agent may call now for the user of ctx (see [tool.WithUser]),
// starting its servers if need be.
func (r *Runner) Toolset(ctx context.Context, a *Agent) (*loop.Toolset, error) {
	var available []tool.Spec
	var servers []tool.Server
	if a.Tools != nil {
		var err error
		available, servers, err = tool.ListWithServers(ctx, a.Tools)
		if err != nil {
			return nil, err
		}
	}
	var kept []*listing
	if listed := a.listed.Load(); listed != nil {
		kept = *listed
	}
	i := slices.IndexFunc(kept, func(l *listing) bool { return l.is(available, servers) })
	if i >= 0 && sameSlice(kept[i].available, available) {
		return kept[i].toolset, nil
	}

	latest := &listing{available: available, servers: servers}
	if i >= 0 { // the same tools in another slice, which the next turn will know at a glance
		latest.toolset = kept[i].toolset
		kept = slices.Delete(slices.Clone(kept), i, i+1)
	} else if err := latest.bind(r, a); err != nil {
		return nil, err
	}
	kept = append([]*listing{latest}, kept[:min(len(kept), keptListings-1)]...)
	a.listed.Store(new(kept))
	return latest.toolset, nil
}

func (l *listing) bind(r *Runner, a *Agent) error {
	// A server may echo a secret in a description, which would reach the model.
	clean, hadSecret, err := redacted(r.Redactor, l.available)
	if err != nil {
		return fmt.Errorf("a tool's schema is not JSON: %w", err)
	}
	l.toolset, err = loop.NewToolset(&a.Agent, clean, l.servers...)
	if err == nil && hadSecret {
		l.toolset.NoteRedaction()
	}
	return err
}

func sameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
