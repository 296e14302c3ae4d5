package runner

import (
	"cmp"
	"context"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// subtree returns a run and then its descendants, as they all stood at one moment.
func (r *Reader) subtree(ctx context.Context, row store.Run) ([]store.Run, error) {
	if summaryOf(row).Children == 0 {
		return []store.Run{row}, nil
	}
	all, err := r.store.List(ctx, store.Filter{Root: row.Root})
	if err != nil {
		return nil, err
	}
	tree, children := []store.Run{row}, map[string][]store.Run{}
	for _, run := range slices.Backward(all) {
		children[run.Parent] = append(children[run.Parent], run)
		if run.ID == row.ID {
			tree[0] = run
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].ID]...)
	}
	return tree, nil
}

// summarise returns where a tree's first run stands. Until that has ended, its most urgent run speaks for it.
func (r *Reader) summarise(ctx context.Context, tree []store.Run) (*Result, error) {
	row := tree[0]
	own := summaryOf(row)
	result := &Result{
		ID: row.ID, Agent: row.Agent, Thread: row.Thread, Pack: row.Pack, Owner: row.Owner, Parent: row.Parent,
		Root:  row.Root,
		Turns: row.Turns, ToolCalls: row.ToolCalls, Usage: row.Usage, Limits: own.Limits,
		Created: row.Created, Updated: row.Updated, Waiting: []Wait{}, Ended: row.State == store.Ended,
	}
	result.Warnings = warningsOf(tree)
	lead := row
	if !result.Ended {
		lead = slices.MinFunc(tree, func(a, b store.Run) int { return cmp.Compare(urgency(a), urgency(b)) })
		result.Overdue = slices.ContainsFunc(tree, overdue)
	}
	result.Status = statusOf(lead)
	if result.Status == journal.Queued && len(tree) > 1 {
		result.Status = journal.Running
	}
	if end := summaryOf(lead).End; end != nil && result.Settled() {
		result.Output, result.RawOutput, result.Error = end.Output, end.RawOutput, end.Error
		result.Limit, result.Needed = end.Limit, end.Needed
	}
	if result.Status == journal.RetryRequired {
		result.RetryAt = lead.WakeAt
	}
	if result.Ended {
		result.attachedAt = own.AttachedAt
		return result, nil
	}

	owed := []string{string(journal.Approval), string(journal.Input), string(journal.Completion)}
	waits, err := r.Waits(ctx, store.WaitFilter{Root: row.Root, Kinds: owed})
	for _, w := range slices.Backward(waits) {
		if slices.ContainsFunc(tree, func(run store.Run) bool { return run.ID == w.Run }) {
			result.Waiting = append(result.Waiting, w)
		}
	}
	if result.Status == journal.Waiting && len(result.Waiting) == 0 {
		result.Status = journal.Queued // answered or timed out, and not yet picked up
	}
	return result, err
}

// warningsOf returns each warning of a tree of runs once. A child that has ended has passed its own up.
func warningsOf(tree []store.Run) (warnings []string) {
	for _, run := range tree {
		for _, warning := range summaryOf(run).Warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}

func statusOf(run store.Run) journal.Status {
	switch {
	case run.Orphaned:
		return journal.Interrupted
	case run.State == store.Ready:
		return journal.Queued
	case run.State == store.Running && run.Status != string(journal.Waiting):
		return journal.Running
	}
	return journal.Status(run.Status)
}

// urgency ranks the runs of a tree by which speaks for it. The lowest does.
func urgency(run store.Run) int {
	switch status := statusOf(run); {
	case status == journal.Interrupted:
		return 0
	case status == journal.Queued, status == journal.Running && (run.State == store.Running || !run.WakeAt.IsZero()):
		return 1
	case status == journal.Waiting:
		return 2
	case status == journal.RetryRequired:
		return 3
	case run.State == store.Parked: // on its children
		return 4
	}
	return 5
}
