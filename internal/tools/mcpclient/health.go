package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
)

// A server's health is the state of the operator's instance. Calls keep that true between probes:
// one that fails has its own instance looked at, and an instance that disagrees has the operator's looked at.

// Health is the state of one server. Protocol is empty for a built-in, and for a server that
// is down or not started.
type Health struct {
	Name, Transport, Target, Protocol string
	Tools                             int
	LeftOut                           []string // the tools and skills that it lists and troupe cannot use, and why
	Err                               error
	// StrayLabels describes the pack's globs of labels that match none of its tools.
	StrayLabels []string
}

// Health reaches the named servers now, or all of them if none is named.
func (p *Pool) Health(ctx context.Context, names ...string) []Health {
	if len(names) == 0 {
		for _, s := range p.servers {
			names = append(names, s.Name)
		}
	}
	report := make([]Health, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		s, err := p.find(name)
		if err != nil {
			report[i] = Health{Name: name, Err: err}
			continue
		}
		wg.Go(func() {
			if s.Tools != nil {
				_, err = s.listBuiltin(ctx)
			} else {
				s.operator.changed()
				_, err = s.operator.current(ctx, true)
			}
			report[i] = s.health()
			report[i].Err = cmp.Or(err, report[i].Err)
		})
	}
	wg.Wait()
	return report
}

// States returns what is known of every server, and connects to none.
func (p *Pool) States() []Health {
	report := make([]Health, len(p.servers))
	for i, s := range p.servers {
		report[i] = s.health()
	}
	return report
}

func (s *server) health() Health {
	st := s.operator.state.Load()
	h := Health{Name: s.Name, Transport: s.Transport, Target: s.target(), Tools: len(st.catalog.specs), Err: s.fault(st)}
	_, h.StrayLabels = s.labelling(st.catalog)
	h.LeftOut = st.catalog.notes
	if st.session != nil {
		h.Transport, h.Protocol = st.session.transport, st.session.sdk.InitializeResult().ProtocolVersion
	}
	return h
}

// fault returns why a state counts as down. A server that only wants its user to sign in is well.
func (s *server) fault(st *state) error {
	if s.wantsSignIn(st.err) {
		return nil
	}
	return st.err
}

func (s *server) wantsSignIn(err error) bool { return s.perUserLogin && errors.Is(err, ErrLogin) }

// heard takes the news of a user's instance. One user's trouble may be their own, so it only prompts a probe.
func (s *server) heard(st *state) {
	if down := s.fault(st) != nil; down != (s.fault(s.operator.state.Load()) != nil) {
		s.operator.changed()
		s.operator.refresh()
	}
}

// target names the server's command or address, less the parts of a URL that hold keys.
func (s *server) target() string {
	if s.Transport == viaStdio {
		return strings.Join(append([]string{s.Command}, s.Args...), " ")
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return ""
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}
