package app

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/pack"
)

// unsetForServing names the variables that the pack's users and webhook still need.
func (a *App) unsetForServing() error {
	var unset pack.Problems
	for _, user := range pack.InOrder(a.Pack.Users) {
		unset = append(unset, user.Unset...)
	}
	if hook := a.Pack.Notify; hook != nil {
		unset = append(unset, hook.Unset...)
	}
	return unset.Err()
}

// Buildable returns why one of the named agents or teams cannot run, if one cannot.
func (a *App) Buildable(names ...string) error {
	for _, name := range names {
		agent, err := a.Agent(name)
		if err != nil {
			return err
		}
		for _, member := range agent.Members {
			if _, err := a.Agent(member.Agent); err != nil {
				return err
			}
		}
	}
	return nil
}

const (
	reportLife = 15 * time.Second
	reportWait = 3 * time.Second
)

// Monitor keeps a recent Report, so that health checks are quick and do not multiply into probes.
type Monitor struct {
	app *App
	ctx context.Context

	mu       sync.Mutex
	report   *Report
	made     time.Time
	checking chan struct{} // while a check is under way
}

// Monitor returns a Monitor whose checks end with ctx. It checks only when asked.
func (a *App) Monitor(ctx context.Context) *Monitor {
	return &Monitor{app: a, ctx: ctx, report: a.Check(ctx, true)}
}

// Report returns the latest report. If that is old it waits, briefly, for a new one.
func (m *Monitor) Report(ctx context.Context) *Report {
	if checking := m.refresh(); checking != nil {
		select {
		case <-checking:
		case <-time.After(reportWait):
		case <-ctx.Done():
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report
}

func (m *Monitor) refresh() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	life := reportLife
	if !m.report.Ready() {
		life = time.Second
	}
	if m.checking != nil || time.Since(m.made) < life {
		return nil
	}
	m.checking = make(chan struct{})
	go func() {
		report := m.app.Check(m.ctx, false)
		m.mu.Lock()
		defer m.mu.Unlock()
		close(m.checking)
		m.report, m.made, m.checking = report, time.Now(), nil
	}()
	return m.checking
}

// Ready reports whether every required server is up. A model that is down does not count:
// it is down for every node alike, and runs can still be shown and decided.
func (r *Report) Ready() bool {
	return !slices.ContainsFunc(r.Servers, func(s ServerState) bool {
		return s.Required && s.Status != StateOK && s.Status != StateDisabled
	})
}
