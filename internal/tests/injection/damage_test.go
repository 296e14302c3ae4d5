package injection

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// This file takes the marks off one route, at the seams, and leaves the text as it is.

func withoutMarks(events []store.Event) []store.Event {
	events = slices.Clone(events)
	for i, e := range events {
		if e.Type == "run.marked" {
			events[i].Data = []byte(`{"marks":[]}`)
		}
	}
	return events
}

type lossyStore struct {
	store.Store
	trial *trial
	ended []string // the trial's earlier runs
}

// childRoutes returns the routes into a child run and out of it.
func childRoutes(run store.Run) (in, out route) {
	if _, isScript := journal.AgentOf(run.Agent); isScript {
		return toScript, fromScript
	}
	return toChild, fromChild
}

func (s *lossyStore) Create(ctx context.Context, run store.Run, first store.Change, wake func()) (store.Writer, error) {
	in, _ := childRoutes(run)
	if run.Parent != "" && s.trial.loses(in) || run.Original != "" && s.trial.loses(byFork) {
		first.Events = withoutMarks(first.Events)
	}
	return s.Store.Create(ctx, run, first, wake)
}

func (s *lossyStore) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	w, err := s.Store.Claim(ctx, id, wake)
	if err != nil {
		return nil, err
	}
	if _, out := childRoutes(w.Run()); s.trial.loses(out) {
		return lossyReports{w}, nil
	}
	return w, nil
}

func (s *lossyStore) Events(ctx context.Context, id string, after int64, limit int) ([]store.Event, error) {
	events, err := s.Store.Events(ctx, id, after, limit)
	compacted := slices.ContainsFunc(events, func(e store.Event) bool { return e.Type == "context.compacted" })
	if slices.Contains(s.ended, id) && (s.trial.loses(byThread) || s.trial.loses(bySummary) && compacted) {
		events = withoutMarks(events)
	}
	return events, err
}

// lossyReports writes a child's journal.
type lossyReports struct{ store.Writer }

func (w lossyReports) Append(ctx context.Context, c store.Change) error {
	for i, answer := range c.Answers {
		var report journal.WaitClosed
		if err := json.Unmarshal(answer.Data, &report); err != nil {
			return err
		}
		report.Read = nil
		c.Answers[i].Data = must(json.Marshal(report))
	}
	return w.Writer.Append(ctx, c)
}

func (tr *trial) lossyTools(_ string, own func() (tool.Set, error)) (tool.Set, error) {
	set, err := own()
	return lossySet{set, tr}, err
}

type lossySet struct {
	tool.Set
	trial *trial
}

func (s lossySet) Call(ctx context.Context, call *tool.Call) (*tool.Result, error) {
	result, err := s.Set.Call(ctx, call)
	server, _, _ := strings.Cut(call.Name, "__")
	r, labels := map[string]route{"mem": byMemory, "fs": byFiles, "inbox": byLabels}[server]
	if err == nil && labels && s.trial.loses(r) {
		result.Labels = tool.Labels{}
	}
	return result, err
}
