package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/troupe/troupe/tool"
)

// Only returns the tools of the named servers, each as SERVER__TOOL. The first List starts them.
func (p *Pool) Only(names ...string) tool.Set {
	key := strings.Join(names, "\x00")
	if v, ok := p.views.Load(key); ok {
		return v.(*view)
	}
	v := new(view)
	for _, name := range names {
		s, err := p.find(name)
		if v.err = errors.Join(v.err, err); err == nil && !slices.Contains(v.servers, s) {
			v.servers = append(v.servers, s)
		}
	}
	stored, _ := p.views.LoadOrStore(key, v)
	return stored.(*view)
}

type view struct {
	servers []*server
	err     error
	last    atomic.Pointer[listing]
}

// listing is a view's tools, and the catalog of each server that they were made from.
type listing struct {
	from  []*catalog
	specs []tool.Spec
}

func (v *view) List(ctx context.Context) ([]tool.Spec, error) {
	if v.err != nil {
		return nil, v.err
	}
	for _, s := range v.servers {
		s.refresh() // all at once, before waiting for any
	}
	last := v.last.Load()
	var buffer [16]*catalog
	from := buffer[:0]
	for _, s := range v.servers {
		st, err := s.current(ctx, false)
		if err != nil {
			return nil, err
		}
		if st.err != nil && s.Required {
			return nil, fmt.Errorf("required server %q is down: %w", s.Name, st.err)
		}
		from = append(from, st.catalog)
	}
	if last != nil && slices.Equal(last.from, from) {
		return last.specs, nil
	}
	next := v.join(append([]*catalog(nil), from...))
	if !v.last.CompareAndSwap(last, next) {
		if won := v.last.Load(); slices.Equal(won.from, from) {
			return won.specs, nil
		}
	}
	return next.specs, nil
}

func (v *view) join(from []*catalog) *listing {
	l := &listing{from: from}
	for i, c := range from {
		s := v.servers[i]
		for _, spec := range c.specs {
			spec.Name = s.prefix + spec.Name
			if owner := v.route(spec.Name); owner != s {
				s.pool.opts.Warn(fmt.Sprintf("tool %s of server %q is left out, since the name belongs to server %q", spec.Name, s.Name, owner.Name))
				continue
			}
			l.specs = append(l.specs, spec)
		}
	}
	return l
}

// route returns the server that a tool's full name points to. The longest name wins.
func (v *view) route(name string) *server {
	var owner *server
	for _, s := range v.servers {
		if strings.HasPrefix(name, s.prefix) && (owner == nil || len(s.prefix) > len(owner.prefix)) {
			owner = s
		}
	}
	return owner
}

func (v *view) Call(ctx context.Context, c *tool.Call) (*tool.Result, error) {
	s := v.route(c.Name)
	if s == nil {
		return nil, fmt.Errorf("%w: no server has a tool named %q", tool.ErrNotStarted, c.Name)
	}
	own := *c
	own.Name = c.Name[len(s.prefix):]
	if s.Tools != nil {
		return s.Tools.Call(ctx, &own)
	}
	return s.call(ctx, &own)
}
