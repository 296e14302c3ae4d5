package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

// Only returns the tools of the named servers, each as SERVER__TOOL. The first List starts them.
func (p *Pool) Only(names ...string) tool.ServerSet {
	key := strings.Join(names, "\x00")
	if v, ok := p.views.Load(key); ok {
		return v.(*view)
	}
	v := new(view)
	for _, name := range names {
		s, err := p.find(name)
		v.err = errors.Join(v.err, err)
		if err == nil && !slices.Contains(v.servers, s) {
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
	specs, _, err := v.ListWithServers(ctx)
	return specs, err
}

func (v *view) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	if v.err != nil {
		return nil, nil, v.err
	}
	user := tool.UserOf(ctx)
	for _, s := range v.servers {
		s.prepare(s.accountOf(user)) // all at once, before waiting for any
	}
	var buffer [16]*catalog
	from := buffer[:0]
	var servers []tool.Server
	for _, s := range v.servers {
		st, err := s.list(ctx, s.accountOf(user))
		switch {
		case err != nil:
			return nil, nil, err
		case s.wantsSignIn(st.err):
		case st.err != nil && s.Required:
			return nil, nil, fmt.Errorf("required server %q is down: %w", s.Name, st.err)
		case st.err != nil:
			servers = append(servers, tool.Server{Name: s.Name, Down: st.err.Error()})
		case st.session != nil && st.session.instructions != "":
			servers = append(servers, tool.Server{Name: s.Name, Instructions: st.session.instructions})
		}
		from = append(from, st.catalog)
	}
	return v.specs(from), servers, nil
}

// specs returns the tools of the catalogs, as the same slice for as long as those are the same.
func (v *view) specs(from []*catalog) []tool.Spec {
	last := v.last.Load()
	if last != nil && slices.Equal(last.from, from) {
		return last.specs
	}
	next := v.join(append([]*catalog(nil), from...))
	if !v.last.CompareAndSwap(last, next) {
		if won := v.last.Load(); slices.Equal(won.from, from) {
			return won.specs
		}
	}
	return next.specs
}

func (v *view) join(from []*catalog) *listing {
	l := &listing{from: from}
	for i, cat := range from {
		s := v.servers[i]
		labels, problems := s.labelling(cat)
		for _, problem := range problems {
			s.pool.opts.Warn(problem)
		}
		for _, spec := range cat.specs {
			if !s.enables(spec.Name) && spec.Name != policy.SignIn {
				continue
			}
			spec.Name = s.fullName(cat, spec.Name)
			if owner := v.route(spec.Name); owner != s {
				s.pool.opts.Warn(fmt.Sprintf("tool %s of server %q is left out, since the name belongs to server %q",
					spec.Name, s.Name, owner.Name))
				continue
			}
			l.specs = append(l.specs, labels.Apply(spec))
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
	call := s.call
	if s.Tools != nil {
		call = s.callBuiltin
	}
	result, err := call(ctx, &own)
	if err == nil && result != nil && result.Pending != nil {
		for i := range result.Pending.Questions {
			q := &result.Pending.Questions[i]
			if !s.perUserLogin || !isSignIn(result.Pending) { // nobody else can sign in for a user
				q.Role = cmp.Or(q.Role, s.QuestionsBy)
			}
		}
	}
	return result, err
}

func (s *server) callBuiltin(ctx context.Context, c *tool.Call) (*tool.Result, error) {
	st, err := s.listBuiltin(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", tool.ErrNotStarted, err)
	}
	c.Name = s.ownName(st.catalog, c.Name)
	return s.Tools.Call(ctx, c)
}
