package tool

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
)

// Join returns a Set of the tools of all the sets, in order. Its List fails if two share a name.
func Join(sets ...Set) Set { return &joined{sets: slices.Clone(sets)} }

type joined struct {
	sets   []Set
	latest atomic.Pointer[listing]
}

// listing is what the sets listed at one time.
type listing struct {
	parts [][]Spec
	all   []Spec
	owner map[string]Set
}

func (j *joined) List(ctx context.Context) ([]Spec, error) {
	specs, _, err := j.ListWithServers(ctx)
	return specs, err
}

func (j *joined) ListWithServers(ctx context.Context) ([]Spec, []Server, error) {
	l, servers, err := j.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	return l.all, servers, nil
}

func (j *joined) Call(ctx context.Context, call *Call) (*Result, error) {
	l := j.latest.Load()
	if l == nil || l.owner[call.Name] == nil {
		var err error
		l, _, err = j.current(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", err, ErrNotStarted)
		}
	}
	owner := l.owner[call.Name]
	if owner == nil {
		return nil, notFound(call.Name)
	}
	return owner.Call(ctx, call)
}

// current lists every set once, and indexes the tools only if one of them has changed.
func (j *joined) current(ctx context.Context) (*listing, []Server, error) {
	last := j.latest.Load()
	unchanged := last != nil
	var parts [][]Spec
	var servers []Server
	for i, set := range j.sets {
		specs, its, err := ListWithServers(ctx, set)
		if err != nil {
			return nil, nil, err
		}
		servers = append(servers, its...)
		if unchanged && !sameSlice(specs, last.parts[i]) {
			unchanged, parts = false, slices.Clone(last.parts[:i])
		}
		if !unchanged {
			parts = append(parts, specs)
		}
	}
	if unchanged {
		return last, servers, nil
	}
	l, err := j.index(parts)
	return l, servers, err
}

func (j *joined) index(parts [][]Spec) (*listing, error) {
	l := &listing{parts: parts, all: slices.Concat(parts...), owner: map[string]Set{}}
	for i, specs := range parts {
		for _, spec := range specs {
			if l.owner[spec.Name] != nil {
				return nil, fmt.Errorf("two tools are named %q: rename one", spec.Name)
			}
			l.owner[spec.Name] = j.sets[i]
		}
	}
	j.latest.Store(l)
	return l, nil
}

func sameSlice(a, b []Spec) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
