package runner

import (
	"context"
	"slices"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// Forking says where a fork leaves its original, and what it changes.
type Forking struct {
	ID    string       // of the fork
	At    int64        // the Seq of the last event that it keeps
	Input []model.Part // if set, replaces the original's, but for its attachments
	Ask   []string     // tools to ask about, beside those that Fork finds
	// Owner and Roles are those of whoever makes the fork, as in Input. It never has the original's.
	Owner string
	Roles []string
	// OtherModel says that the point of the fork is to hear another model.
	OtherModel bool
	Resumption
}

// Fork stores a new top-level run, on no thread, that has the history of another up to
// an event, for a worker or Drive to take. It returns the tools that the fork asks about
// whatever its rules say: those that the original wrote with from there on.
//
// A call that had no result by then starts again, from before its approval. The history
// counts towards the fork's limits, but not towards its usage, which was paid once.
func (r *Runner) Fork(ctx context.Context, id string, f Forking) (ask []string, err error) {
	var events []journal.Event
	err = r.Runs.Events(ctx, id, 0, func(e journal.Event) error {
		events = append(events, e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if f.At < 1 || f.At > int64(len(events)) {
		return nil, explain(ErrInvalid, "run %s has events 1 to %d, and no event %d", id, len(events), f.At)
	}
	started, err := r.Runs.Started(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := refuseScript(started.Agent); err != nil {
		return nil, err
	}
	if started.Continues {
		return nil, explain(ErrInvalid,
			"run %s only finishes the work of run %s: fork that one, or the run above them", id, started.Previous)
	}
	if last := answerOf(events); (f.Input != nil || f.OtherModel) && last > 0 && f.At >= last {
		return nil, explain(ErrInvalid, "event %d is the answer of run %s, so a fork at %d would only repeat it: "+
			"fork at %d for another answer, or at 1 to start over", last, id, f.At, last-1)
	}
	kept, left := split(events[1:], f.At)
	ask, err = r.wrote(ctx, kept, left)
	if err != nil {
		return nil, err
	}
	marks := slices.Concat(started.Marks(), journal.MarkTools(journal.EarlierWrite, slices.Concat(ask, f.Ask)))
	ask = journal.MarkedTools(marks, journal.EarlierWrite)

	inherited, err := r.Runs.Inherited(ctx, id)
	if err != nil {
		return nil, err
	}
	started.Fork = journal.Fork{Run: id, Seq: f.At, Limits: inherited}
	started.SetMarks(marks)
	// The fork stands alone: it has no thread, caller or ancestors, and runs under today's pack.
	started.Scope = f.ID
	started.Owner = f.Owner
	started.Roles = append([]string{}, f.Roles...) // nil would mean that they are not known
	started.Thread = ""
	started.AutoApprove = false
	started.HasCaller = false
	started.Traceparent = ""
	started.Ancestry.Runs = nil
	started.Ancestry.TimeLeft = 0
	started.Ancestry.Abreast = 0
	hadGoTools := started.Origin.GoTools
	started.Origin.Path = r.Origin.Path
	started.Origin.Settings = r.Origin.Settings
	started.Origin.GoTools = hadGoTools || r.Origin.GoTools
	if f.Input != nil {
		typed := func(p model.Part) bool { return p.Type == model.TextPart && p.Name == "" }
		started.Input = slices.Concat(f.Input, slices.DeleteFunc(started.Input, typed))
	}
	resumed := &journal.RunResumed{Requested: true, Limits: f.Limits, AutoApprove: f.AutoApprove}
	return ask, r.createFork(ctx, f, started, append(kept, resumed))
}

func (r *Runner) createFork(ctx context.Context, f Forking, started *journal.RunStarted, history []journal.Body) error {
	agent, err := r.agent(started.Agent)
	if err != nil {
		return err
	}
	if inherited := started.Fork.Limits; inherited != (journal.Limits{}) {
		own := started.Limits.Or(agent.Limits).Within(inherited)
		started.Limits.Cost, started.Limits.Tokens = own.Cost, own.Tokens
	}
	if err := checkInput(agent, Input{Parts: started.Input, Limits: f.Limits.Or(started.Limits)}); err != nil {
		return err
	}
	if err := r.checkRules(tool.WithUser(ctx, started.User()), agent); err != nil {
		return err
	}
	if err := r.checkBudgets(ctx, agent, Input{Agent: started.Agent, Owner: started.Owner, Parts: started.Input}); err != nil {
		return err
	}
	x := r.newExecution()
	x.row = store.Run{
		ID: f.ID, Root: f.ID, Pack: r.pack, Agent: started.Agent, Owner: started.Owner, Original: started.Fork.Run,
		Team: agent.Team, Unqueued: f.Unqueued,
	}
	x.use(agent)
	x.folded, err = r.foldThread(ctx, started.Previous)
	if err != nil {
		return err
	}
	if err := x.record(append([]journal.Body{started}, history...)...); err != nil {
		return err
	}
	// The history's waits, children and spending remain the original's.
	x.batch = batch{Change: store.Change{Events: x.batch.Events}}
	change := x.change(store.Ready)
	change.Summary = x.summary()
	_, err = r.store.Create(ctx, x.row, change, x.notify)
	return err
}

// answerOf returns the Seq of the reply that a run completed with, or zero.
func answerOf(events []journal.Event) int64 {
	if end, ok := events[len(events)-1].Body.(*journal.RunEnded); ok && end.Status == journal.Completed {
		for _, e := range slices.Backward(events) {
			if _, ok := e.Body.(*journal.ModelReplied); ok {
				return e.Seq
			}
		}
	}
	return 0
}

// split parts a journal into what a fork keeps, which leaves nothing in progress, and the rest.
func split(events []journal.Event, at int64) (kept, left []journal.Body) {
	over := map[string]bool{} // calls and waits, by ID
	for _, e := range events {
		switch b := e.Body.(type) {
		case *journal.ToolFinished:
			over[b.Call] = e.Seq <= at
		case *journal.WaitClosed:
			over[b.ID] = e.Seq <= at
		}
	}
	for _, e := range events {
		keep := e.Seq <= at
		switch b := e.Body.(type) {
		case *journal.RunEnded, *journal.RunMoved:
			keep = false
		case *journal.RunMarked:
			keep = keep || e.Seq == 2 // which goes with the input
		case *journal.RunResumed:
			b.AutoApprove = false
		case *journal.ToolEdited:
			keep = over[b.Call]
		case *journal.ToolStarted:
			keep = over[b.Call]
		case *journal.ToolParked:
			keep = over[b.Call]
		case *journal.ToolInterrupted:
			keep = over[b.Call]
		case *journal.ModelLent:
			keep = over[b.Call]
		case *journal.WaitOpened:
			keep = over[b.ID] && (b.Call == "" || over[b.Call])
			over[b.ID] = keep
		case *journal.WaitClosed:
			keep = over[b.ID]
		}
		if keep {
			kept = append(kept, e.Body)
		} else {
			left = append(left, e.Body)
		}
	}
	return kept, left
}

// wrote returns the tools that may have written in what a fork leaves, or in the children
// that it started. Idempotent ones count, since they may deduplicate by the call's key.
func (r *Runner) wrote(ctx context.Context, kept, left []journal.Body) ([]string, error) {
	var called []string
	harmless := map[string]bool{}
	bodies := slices.Concat(kept, left)
	for i := 0; i < len(bodies); i++ {
		var err error
		switch b := bodies[i].(type) {
		case *journal.ToolsOffered:
			var specs []tool.Spec
			specs, err = r.Runs.Tools(ctx, b)
			for _, spec := range specs {
				harmless[spec.Name] = spec.ReadOnly || harmless[spec.Name]
			}
		case *journal.ToolStarted:
			if i >= len(kept) {
				called = append(called, b.Tool)
			}
		case *journal.WaitOpened:
			if i >= len(kept) && b.Kind == journal.Child {
				harmless[b.Tool] = true
				err = r.Runs.Events(ctx, b.Child, 0, func(e journal.Event) error {
					bodies = append(bodies, e.Body) // which the loop above goes on to read
					return nil
				})
			}
		}
		if ignore(err, store.ErrNotFound) != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(called, func(name string) bool { return harmless[name] }), nil
}
