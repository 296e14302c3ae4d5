package app

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service/notify"
)

// Users returns who may use the pack's servers.
func (a *App) Users() ([]*pack.User, error) {
	users := pack.InOrder(a.Pack.Users)
	var unset pack.Problems
	for _, user := range users {
		unset = append(unset, user.Unset...)
	}
	return users, unset.Err()
}

// Webhook returns where the pack's notices go. Its URL is empty if it has none.
func (a *App) Webhook() (notify.Config, error) {
	n := a.Pack.Notify
	if n == nil {
		return notify.Config{}, nil
	}
	return notify.Config{URL: n.URL, Secret: n.Secret, ConsoleURL: a.Pack.Getenv("TROUPE_PUBLIC_URL"), Warn: a.warn}, n.Unset.Err()
}

// SendNotices tries once to send what the pack's runs have left for its webhook, as a
// process does before it exits. The rest stays in the store for the next.
func (a *App) SendNotices(ctx context.Context) {
	if hook, err := a.Webhook(); err != nil {
		a.warnOnce("notices are kept until the webhook is set: %v", err)
	} else if hook.URL != "" {
		notify.Flush(context.WithoutCancel(ctx), a.Runner.Store, a.Pack.Name, hook)
	}
}

// DeliverNotices sends notices as they appear, until stop is called. That sends what is left.
func (a *App) DeliverNotices() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sender sync.WaitGroup
	if hook, err := a.Webhook(); err == nil && hook.URL != "" {
		sender.Go(func() { notify.Deliver(ctx, a.Runner.Store, a.Pack.Name, hook) })
	}
	return func() {
		cancel()
		sender.Wait()
		a.SendNotices(ctx)
	}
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
	return !slices.ContainsFunc(r.Servers, func(s ServerState) bool { return s.Required && s.Status != StateOK && s.Status != StateDisabled })
}
