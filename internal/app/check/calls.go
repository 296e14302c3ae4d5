package check

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/store"
)

// In a fleet, the node that reports on a model may never call it. So each node keeps what
// its calls have shown in the store, and a report goes by the latest word of any node.

const (
	// lookEvery is how soon a model's fall or recovery is stored.
	lookEvery = time.Second
	// shareEvery is how soon more of the same is.
	shareEvery = 15 * time.Second
)

// witness tells what real calls have shown of a model, by its alias.
type witness func(alias string) modelcall.Seen

func lastCall(s modelcall.Seen) time.Time {
	if s.Failures > 0 {
		return s.Failed
	}
	return s.Replied
}

func failing(s modelcall.Seen) bool { return s.Failures >= failuresToBeDown }

func (m *Monitor) callsScope() string { return "model-calls/" + m.app.Pack.Name }

// callsKey changes when an alias is pointed elsewhere, since earlier calls then say nothing of it.
func (m *Monitor) callsKey(alias string) string {
	entry, err := m.app.Pack.Model(alias)
	if err != nil {
		return alias
	}
	return runner.HashID(alias, entry.Provider, entry.Model, entry.BaseURL)
}

// ShareCalls stores what this process's calls show of each model, until ctx is done. An idle process writes nothing.
func (m *Monitor) ShareCalls(ctx context.Context) {
	shared := map[string]modelcall.Seen{}
	for ctxtime.Sleep(ctx, lookEvery) == nil {
		for p := range m.parts {
			if p.server {
				continue
			}
			seen, before := m.ownCalls(p.name), shared[p.name]
			isNews := failing(seen) != failing(before) || lastCall(seen).Sub(lastCall(before)) >= shareEvery
			if isNews && m.storeCalls(ctx, p.name, seen) == nil { // or else it is tried at the next look
				shared[p.name] = seen
			}
		}
	}
}

func (m *Monitor) ownCalls(alias string) modelcall.Seen { return m.app.Runner.Calls.Health.Of(alias) }

func (m *Monitor) storeCalls(ctx context.Context, alias string, seen modelcall.Seen) error {
	record := store.Record{Scope: m.callsScope(), Key: m.callsKey(alias)}
	old, err := m.app.Store.Record(ctx, record.Scope, record.Key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	record.Version = old.Version
	record.Value, _ = json.Marshal(seen) // numbers and times always encode
	_, err = m.app.Store.PutRecord(ctx, record)
	return err
}

// fleetCalls knows of every node's calls or, while the store is down, of this process's.
func (m *Monitor) fleetCalls(ctx context.Context) witness {
	ctx, stop := context.WithTimeout(ctx, probeWait)
	defer stop()
	records, _ := m.app.Store.FindRecords(ctx, store.RecordQuery{Scope: m.callsScope()})
	stored := map[string]modelcall.Seen{}
	for _, record := range records {
		var seen modelcall.Seen
		if json.Unmarshal(record.Value, &seen) == nil {
			stored[record.Key] = seen
		}
	}
	return func(alias string) modelcall.Seen {
		own, others := m.ownCalls(alias), stored[m.callsKey(alias)]
		if lastCall(others).After(lastCall(own)) {
			return others
		}
		return own
	}
}
