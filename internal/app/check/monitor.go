package check

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/model"
)

const (
	findingLife = 15 * time.Second
	// shortLife is for a server that was down, or that runs have found otherwise since.
	shortLife = time.Second
	// probeWait is how long, from its start, reports wait for a probe.
	probeWait = 3 * time.Second
	// hungAfter is how long a server that was well may leave a probe unanswered.
	hungAfter = 10 * time.Second

	// A model is down, whatever its probe says, after this many failed calls in a row.
	failuresToBeDown = 3
	// callsSpeakFor is how long real calls outweigh a probe.
	callsSpeakFor = 5 * time.Minute
)

// Monitor knows how a pack's models and servers are, from real calls and from probes. Each part is
// probed apart from the others, and only when a report is asked for and the last finding is old.
type Monitor struct {
	app *app.App
	ctx context.Context

	mu    sync.Mutex
	parts map[part]*watched
}

type watched struct {
	probe probe
	last  finding

	// While a probe is under way.
	began time.Time
	done  chan struct{}
}

// NewMonitor returns a Monitor whose probes end with ctx.
func NewMonitor(ctx context.Context, a *app.App) *Monitor {
	m := &Monitor{app: a, ctx: ctx, parts: map[part]*watched{}}
	for p, probe := range probesOf(a, false) {
		m.parts[p] = &watched{probe: probe}
	}
	return m
}

// Report returns the pack's wiring, and how its parts are.
func (m *Monitor) Report(ctx context.Context) *Report {
	return checkParts(m.app, m.findings(ctx, m.fleetCalls(ctx))).checkAgents(ctx)
}

// Health is Report for this process alone, and without the agents, which take longer to check.
func (m *Monitor) Health(ctx context.Context) *Report {
	return &checkParts(m.app, m.findings(ctx, m.ownCalls)).report
}

func (m *Monitor) findings(ctx context.Context, calls witness) findings {
	for _, w := range m.refresh() {
		select {
		case <-w.done:
		case <-time.After(time.Until(w.began.Add(probeWait))):
		case <-ctx.Done():
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	found := findings{}
	for p, w := range m.parts {
		f := w.last
		if p.server {
			f = w.unlessHung()
		} else {
			f = weigh(f, calls(p.name))
		}
		if f.status != "" {
			found[p] = f
		}
	}
	return found
}

// refresh probes each part whose finding is old, and returns all the probes that are under way.
func (m *Monitor) refresh() (underWay []watched) {
	live := map[part]mcpclient.Health{}
	for _, h := range m.app.Pool.States() {
		live[part{true, h.Name}] = h
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for p, w := range m.parts {
		life := findingLife
		if p.server && (w.last.err != nil || live[p].Err != nil) {
			life = shortLife
		}
		if w.done == nil && time.Since(w.last.at) >= life {
			w.began, w.done = time.Now(), make(chan struct{})
			go m.probe(w)
		}
		if w.done != nil {
			underWay = append(underWay, *w)
		}
	}
	return underWay
}

func (m *Monitor) probe(w *watched) {
	f := w.probe(m.ctx)
	f.at = time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	close(w.done)
	w.last, w.done = f, nil
}

// unlessHung returns a server's last finding, or else that it no longer answers.
// One that has never answered may only be slow to start.
func (w *watched) unlessHung() finding {
	silent := time.Since(w.began)
	if w.done == nil || w.last.status != StateOK || silent < hungAfter {
		return w.last
	}
	h := w.last.server
	h.Err = fmt.Errorf("it has not answered for %s", silent.Round(time.Second))
	f := findingOf(h)
	f.at = time.Now()
	return f
}

// weigh sets what real calls have shown of a model against its probe, which only reads a list.
func weigh(probed finding, seen modelcall.Seen) finding {
	refusal, _ := errors.AsType[*model.Error](probed.err)
	hasNoList := refusal != nil && (refusal.Status == http.StatusNotFound ||
		refusal.Status == http.StatusMethodNotAllowed || refusal.Status == http.StatusNotImplemented)
	// A server that has stopped answering since its last reply is down, and one that refuses the list may not be.
	unreachable := probed.status == StateDown && !hasNoList && probed.at.After(seen.Replied) &&
		(refusal == nil || refusal.Fault == model.Transient)
	recently := func(t time.Time) bool { return hasNoList && !t.IsZero() || time.Since(t) < callsSpeakFor }

	switch {
	case failing(seen) && recently(seen.Failed):
		return finding{status: StateDown, err: errors.New(seen.Summary()), at: seen.Failed}
	case probed.status == StateOK && probed.at.After(seen.Replied), unreachable:
		return probed
	case recently(seen.Replied):
		return finding{status: StateOK, at: seen.Replied}
	case hasNoList:
		err := fmt.Errorf("it has had no call yet, and lists no models: %w", probed.err)
		return finding{status: StateUnchecked, err: err, at: probed.at}
	}
	return probed
}
