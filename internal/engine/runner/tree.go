package runner

import (
	"cmp"
	"context"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// unfinished is the statuses that the row of a run can have while there is something left to do about it.
var unfinished = []string{
	string(journal.Queued), string(journal.Running), string(journal.Waiting), string(journal.RetryRequired),
}

// subtree returns a run and then its unfinished descendants, oldest first, as they all stood at one moment.
// Its cost does not grow with the descendants that have finished.
func (r *Reader) subtree(ctx context.Context, row store.Run) ([]store.Run, error) {
	if summaryOf(row).Children == 0 {
		return []store.Run{row}, nil
	}
	live, err := r.store.List(ctx, store.Filter{Root: row.Root, Statuses: unfinished})
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(live, func(run store.Run) bool { return run.ID == row.ID }); i >= 0 {
		row = live[i]
	} else if row.State != store.Ended { // it has ended since it was read
		if row, err = r.store.Get(ctx, row.ID); err != nil {
			return nil, err
		}
	}
	tree := []store.Run{row}
	inside := map[string]bool{row.Root: false}
	inside[row.ID] = true
	for _, run := range slices.Backward(live) {
		if run.ID == row.ID || run.Parent == "" {
			continue
		}
		inside[run.ID] = row.Parent == ""
		if row.Parent != "" {
			if inside[run.ID], err = r.isInside(ctx, run.Parent, inside); err != nil {
				return nil, err
			}
		}
		if inside[run.ID] {
			tree = append(tree, run)
		}
	}
	return tree, nil
}

// isInside reports whether a run is in a subtree. It goes up through finished runs to one that is known.
func (r *Reader) isInside(ctx context.Context, id string, known map[string]bool) (bool, error) {
	if inside, ok := known[id]; ok {
		return inside, nil
	}
	run, err := r.store.Get(ctx, id)
	if err != nil {
		return false, err
	}
	inside, err := r.isInside(ctx, run.Parent, known)
	known[id] = inside
	return inside, err
}

// summarise returns where a tree's first run stands. Until that has ended, its most urgent run speaks for it.
func (r *Reader) summarise(ctx context.Context, tree []store.Run) (*Result, error) {
	row := tree[0]
	own := summaryOf(row)
	result := &Result{
		ID: row.ID, Agent: row.Agent, Thread: row.Thread, Pack: row.Pack, Owner: row.Owner, Parent: row.Parent,
		Root: row.Root, Unqueued: slices.ContainsFunc(tree, func(run store.Run) bool { return run.Unqueued }),
		Turns: row.Turns, ToolCalls: row.ToolCalls, Usage: row.Usage, Limits: own.Limits, ExtraTurns: own.ExtraTurns,
		Created: row.Created, Updated: row.Updated, Waiting: []Wait{}, Ended: row.State == store.Ended,
	}
	result.Warnings = warningsOf(tree)
	result.Marks = own.Marks
	result.Preview = own.Preview
	result.runsRead = len(tree)
	lead := row
	if !result.Ended {
		lead = slices.MinFunc(tree, func(a, b store.Run) int { return cmp.Compare(urgency(a), urgency(b)) })
		result.Overdue = slices.ContainsFunc(tree, overdue)
	}
	result.Status = statusOf(lead)
	if result.Status == journal.Queued && own.Children > 0 {
		result.Status = journal.Running
	}
	if end := summaryOf(lead).End; end != nil && result.Settled() {
		result.Output, result.RawOutput, result.Error = end.Output, end.RawOutput, end.Error
		result.Limit, result.Needed = end.Limit, end.Needed
	}
	if row.State == store.Parked { // so it has read every message
		result.Reply = own.Reply
	}
	if result.Settled() {
		result.Unanswered = own.Unanswered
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
	inTree := map[string]bool{}
	for _, run := range tree {
		inTree[run.ID] = true
	}
	for _, w := range slices.Backward(waits) {
		if inTree[w.Run] {
			result.Waiting = append(result.Waiting, w)
		}
	}
	if result.Status == journal.Waiting && len(result.Waiting) == 0 {
		result.Status = journal.Queued // answered or timed out, and not yet picked up
	}
	if result.Status == journal.Waiting && slices.ContainsFunc(tree, result.justWoken) {
		result.Status, result.Unanswered = journal.Running, 0
	}
	return result, err
}

// justWoken reports whether a run's row says that it waits only because its new writer has yet to change it.
func (r *Result) justWoken(run store.Run) bool {
	holdsCall := slices.ContainsFunc(r.Waiting, func(w Wait) bool { return w.Run == run.ID && w.Held })
	return run.State == store.Running && !holdsCall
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
