package check

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/tools/mcpclient"
	"github.com/troupe/troupe/model"
)

const modelProbeTime = 10 * time.Second

// part names a model or a server.
type part struct {
	server bool
	name   string
}

// finding is how a part was at some time.
type finding struct {
	status string
	err    error
	server mcpclient.Health
	at     time.Time // only a Monitor's has it
}

// findings has no entry for a part that is unchecked.
type findings map[part]finding

type probe func(context.Context) finding

// probesOf returns a probe for each part that can be reached. Offline, those are the built-in servers.
func probesOf(a *app.App, offline bool) map[part]probe {
	probes := map[part]probe{}
	for _, built := range a.AllModels() {
		if built.Err == nil && !offline {
			probes[part{name: built.Entry.Name}] = func(ctx context.Context) finding { return probeModel(ctx, built.Model) }
		}
	}
	for _, s := range pack.InOrder(a.Pack.Servers) {
		if !s.Disabled && a.ServerError(s.Name) == nil && (!offline || s.Builtin != "") {
			probes[part{true, s.Name}] = func(ctx context.Context) finding { return findingOf(a.Pool.Health(ctx, s.Name)[0]) }
		}
	}
	return probes
}

func probeModel(ctx context.Context, m model.Model) finding {
	ctx, cancel := context.WithTimeout(ctx, modelProbeTime)
	defer cancel()
	switch err := provider.Check(ctx, m); {
	case err == nil:
		return finding{status: StateOK}
	case errors.As(err, new(*provider.UnlistedError)):
		return finding{status: StateUnlisted, err: err}
	default:
		return finding{status: StateDown, err: err}
	}
}

func findingOf(h mcpclient.Health) finding {
	if h.Err != nil {
		return finding{status: StateDown, err: h.Err, server: h}
	}
	return finding{status: StateOK, server: h}
}

// probeAll makes every probe at once, and waits for them all.
func probeAll(ctx context.Context, probes map[part]probe) findings {
	found := findings{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for p, probe := range probes {
		wg.Go(func() {
			f := probe(ctx)
			mu.Lock()
			defer mu.Unlock()
			found[p] = f
		})
	}
	wg.Wait()
	return found
}

// ageMS is nil for a finding that was made for the report itself.
func (f finding) ageMS() *int64 {
	if f.at.IsZero() {
		return nil
	}
	return new(time.Since(f.at).Milliseconds())
}
