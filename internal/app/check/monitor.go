package check

import (
	"context"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/app"
)

const (
	reportLife = 15 * time.Second
	reportWait = 3 * time.Second
)

// Monitor keeps a recent Report, so that health checks are quick and do not multiply into probes.
type Monitor struct {
	app *app.App
	ctx context.Context

	mu       sync.Mutex
	report   *Report
	made     time.Time
	checking chan struct{} // while a check is under way
}

// NewMonitor returns a Monitor whose checks end with ctx. It checks only when asked.
func NewMonitor(ctx context.Context, a *app.App) *Monitor {
	return &Monitor{app: a, ctx: ctx, report: Pack(ctx, a, true)}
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
		report := Pack(m.ctx, m.app, false)
		m.mu.Lock()
		defer m.mu.Unlock()
		close(m.checking)
		m.report, m.made, m.checking = report, time.Now(), nil
	}()
	return m.checking
}
