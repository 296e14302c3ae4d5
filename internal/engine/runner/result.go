package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

// Result is where a run stands. Every front end shows it in this one shape.
type Result struct {
	ID     string         `json:"id"`
	Agent  string         `json:"agent"`
	Thread string         `json:"thread"`
	Status journal.Status `json:"status"`
	// Output is a JSON string, or any JSON where there is a contract. It is null until the run completes.
	Output    json.RawMessage `json:"output"`
	RawOutput string          `json:"raw_output,omitempty"`
	Limit     string          `json:"limit,omitempty"`
	Error     *journal.Error  `json:"error,omitempty"`

	Turns     int            `json:"turns"`
	ToolCalls int            `json:"tool_calls"`
	Usage     model.Usage    `json:"usage"`
	Limits    journal.Limits `json:"limits"`
	// Waiting is what people or callers owe, anywhere under the run, oldest first.
	Waiting []Wait    `json:"waiting"`
	RetryAt time.Time `json:"retry_at,omitzero"`

	Pack    string    `json:"pack,omitempty"`
	Owner   string    `json:"owner,omitempty"`
	Parent  string    `json:"parent,omitempty"`
	Created time.Time `json:"created"`
	Updated time.Time `json:"updated"`

	Root    string `json:"-"` // its own ID for a top-level run
	Ended   bool   `json:"-"`
	Overdue bool   `json:"-"` // a deadline has passed that no process has acted on yet
}

// Settled reports whether the run has ended, or cannot get on by itself for now.
func (r *Result) Settled() bool {
	return r.Status != journal.Queued && r.Status != journal.Running && r.Status != journal.Interrupted
}

// AtRest reports whether the run is settled, and no deadline has passed that would move it on.
func (r *Result) AtRest() bool { return r.Settled() && !r.Overdue }

// Text returns the output as it would be printed: a string's text, or else the JSON.
func (r *Result) Text() string {
	var text string
	if json.Unmarshal(r.Output, &text) == nil {
		return text
	}
	return string(r.Output)
}

// summary is what the index row keeps of the state, so that listing reads no journal.
type summary struct {
	Limits   journal.Limits    `json:"limits"`
	Children int               `json:"children,omitempty"`
	End      *journal.RunEnded `json:"end,omitempty"`
	Original string            `json:"original,omitempty"` // of a fork

	Traceparent string `json:"traceparent,omitempty"`
}

func (x *execution) summary() []byte {
	s := summary{Children: x.state.Children, End: x.state.Ended, Original: x.state.Started.Fork.Run, Traceparent: x.state.Started.Traceparent}
	if x.agent != nil {
		s.Limits = x.state.Limits(x.world.Agent)
	} else {
		s.Limits = summaryOf(x.row).Limits
	}
	if waits := x.state.Waits(); s.End == nil && len(waits) > 0 && waits[0].Kind == journal.Retry {
		s.End = &journal.RunEnded{Error: &journal.Error{Code: "model_unavailable", Message: waits[0].Message}}
	}
	data, _ := journal.Marshal(s) // all of it has been encoded before, in events
	return data
}

func summaryOf(row store.Run) (s summary) {
	if err := json.Unmarshal(row.Summary, &s); err != nil {
		s.End = &journal.RunEnded{Error: &journal.Error{Code: "damaged", Message: "the run's summary is damaged: " + err.Error()}}
	}
	return s
}

// TraceparentOf returns the Traceparent with which a run's top-level run was started.
func TraceparentOf(row store.Run) string { return summaryOf(row).Traceparent }

// Get returns the index row of one of the pack's runs.
func (r *Runner) Get(ctx context.Context, id string) (store.Run, error) {
	row, err := r.Store.Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && r.Pack != "" && row.Pack != r.Pack {
		return store.Run{}, explain(store.ErrNotFound, "there is no run %q", id)
	}
	return row, err
}

// Find returns the run with the given ID or unique prefix. "last" is the latest top-level run.
func (r *Runner) Find(ctx context.Context, ref string) (store.Run, error) {
	f := store.Filter{Pack: r.Pack, IDPrefix: ref, Limit: 2}
	if ref == "last" {
		f = store.Filter{Pack: r.Pack, TopLevel: true, Limit: 1}
	}
	found, err := r.Store.List(ctx, f)
	switch {
	case err != nil:
		return store.Run{}, err
	case len(found) == 0 || ref == "":
		return store.Run{}, explain(store.ErrNotFound, "no run matches %q", ref)
	case len(found) > 1:
		return store.Run{}, explain(ErrInvalid, "%q matches more than one run: give more of the ID", ref)
	}
	return found[0], nil
}

// Result returns where a run stands.
func (r *Runner) Result(ctx context.Context, id string) (*Result, error) {
	row, err := r.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.ResultOf(ctx, row)
}

// Until looks at a top-level run whenever it changes, and returns once it is as wanted.
func (r *Runner) Until(ctx context.Context, root string, wanted func(*Result) bool) (*Result, error) {
	changed := make(chan struct{}, 1)
	defer r.Store.Watch(root, func() { signal(changed) })()
	for {
		run, err := r.Result(ctx, root)
		if err != nil || wanted(run) {
			return run, err
		}
		select {
		case <-changed:
		case <-time.After(orphanPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// maxListPage bounds the rows that List reads at a time while it looks for a status.
const maxListPage = 1000

// List returns runs, the latest first. A status, if given, replaces f's States and Statuses.
func (r *Runner) List(ctx context.Context, f store.Filter, status journal.Status) ([]*Result, error) {
	f.Pack = cmp.Or(r.Pack, f.Pack)
	if status != "" {
		f.States, f.Statuses = rowsThatMayBe(status)
	}
	wanted := f.Limit
	results := []*Result{}
	for {
		page, err := r.Store.List(ctx, f)
		if err != nil {
			return nil, err
		}
		for _, row := range page {
			if status != "" && !mayBe(row, status) {
				continue
			}
			result, err := r.ResultOf(ctx, row)
			if err != nil {
				return nil, err
			}
			if status != "" && result.Status != status {
				continue
			}
			results = append(results, result)
			if len(results) == wanted {
				return results, nil
			}
		}
		if f.Limit == 0 || len(page) < f.Limit {
			return results, nil
		}
		f.Before = page[len(page)-1].ID
		f.Limit = max(wanted, min(2*f.Limit, maxListPage))
	}
}

// rowsThatMayBe selects the rows among which the runs of a status are. The status in the row of an
// unfinished run does not settle it: a claim leaves it as it was, and descendants speak for their tree.
func rowsThatMayBe(status journal.Status) (states []store.State, statuses []string) {
	switch status {
	case journal.Queued, journal.Running, journal.Interrupted, journal.Waiting:
		return []store.State{store.Ready, store.Running, store.Parked}, nil
	case journal.RetryRequired:
		return nil, []string{string(status), string(journal.Running)}
	}
	return nil, []string{string(status)}
}

// mayBe rules out, from its row alone, a run that cannot have a status.
func mayBe(row store.Run, status journal.Status) bool {
	own := statusOf(row)
	timedOut := own == journal.Waiting && status == journal.Queued
	return own == status || timedOut || summaryOf(row).Children > 0
}

// ResultOf is Result for a run whose row has just been read.
func (r *Runner) ResultOf(ctx context.Context, row store.Run) (*Result, error) {
	tree := []store.Run{row}
	if row.State != store.Ended {
		var err error
		if tree, err = r.subtree(ctx, row); err != nil {
			return nil, err
		}
	}
	return r.summarise(ctx, tree)
}

// subtree returns a run and then its descendants, as they all stood at one moment.
func (r *Runner) subtree(ctx context.Context, row store.Run) ([]store.Run, error) {
	if summaryOf(row).Children == 0 {
		return []store.Run{row}, nil
	}
	all, err := r.Store.List(ctx, store.Filter{Root: row.Root})
	if err != nil {
		return nil, err
	}
	tree, children := []store.Run{row}, map[string][]store.Run{}
	for _, run := range slices.Backward(all) {
		if children[run.Parent] = append(children[run.Parent], run); run.ID == row.ID {
			tree[0] = run
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].ID]...)
	}
	return tree, nil
}

func (r *Runner) summarise(ctx context.Context, tree []store.Run) (*Result, error) {
	row := tree[0]
	result := &Result{
		ID: row.ID, Agent: row.Agent, Thread: row.Thread, Pack: row.Pack, Owner: row.Owner, Parent: row.Parent,
		Root:  row.Root,
		Turns: row.Turns, ToolCalls: row.ToolCalls, Usage: row.Usage, Limits: summaryOf(row).Limits,
		Created: row.Created, Updated: row.Updated, Waiting: []Wait{}, Ended: row.State == store.Ended,
	}
	lead := row
	if !result.Ended {
		lead = slices.MinFunc(tree, func(a, b store.Run) int { return cmp.Compare(urgency(a), urgency(b)) })
		result.Overdue = slices.ContainsFunc(tree, overdue)
	}
	if result.Status = statusOf(lead); result.Status == journal.Queued && len(tree) > 1 {
		result.Status = journal.Running
	}
	if end := summaryOf(lead).End; end != nil && result.Settled() {
		result.Output, result.RawOutput, result.Limit, result.Error = end.Output, end.RawOutput, end.Limit, end.Error
	}
	if result.Status == journal.RetryRequired {
		result.RetryAt = lead.WakeAt
	}
	if result.Ended {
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

// StoredWaits returns the approvals and questions that f selects, the latest first, open or not.
func (r *Runner) StoredWaits(ctx context.Context, f store.WaitFilter) ([]Wait, error) {
	f.Pack = cmp.Or(r.Pack, f.Pack)
	f.Kinds = []string{string(journal.Approval), string(journal.Input)}
	stored, err := r.Store.Waits(ctx, f)
	waits := make([]Wait, len(stored))
	for i, w := range stored {
		waits[i] = decodeWait(w)
	}
	return waits, err
}

// Wait returns the approval or question with exactly this ID, open or not.
func (r *Runner) Wait(ctx context.Context, id string) (Wait, error) {
	found, err := r.StoredWaits(ctx, store.WaitFilter{IDPrefix: id, Limit: 1})
	if err != nil {
		return Wait{}, err
	}
	if len(found) == 0 || found[0].ID != id {
		return Wait{}, explain(store.ErrNotFound, "there is no approval or question %q", id)
	}
	return found[0], nil
}

// LimitsInForce returns the agent's limits, with the defaults for those that it leaves out.
func (a *Agent) LimitsInForce() journal.Limits { return a.Limits.Or(loop.DefaultLimits) }
