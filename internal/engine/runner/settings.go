package runner

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
)

// This file decides which process may go on with a run. Every claim to work on one passes checkSettings.

// errElsewhere is wrapped by the refusal of a run whose settings this process does not have.
var errElsewhere = fmt.Errorf("%w: the run has other settings", ErrInvalid)

// checkSettings refuses a run whose calls would go astray in this process. What was approved for staging
// must not be done in production, and what was begun on a local model must not be sent to another.
func (r *Runner) checkSettings(run journal.Settings, root string) error {
	if err := r.checkGoTools(run, root); err != nil {
		return err
	}
	here := r.Origin.Settings
	if !run.KeepsStation() {
		run.Station = here.Station
	}
	if run.Binding != journal.BindsAll && r.served.Load() {
		run.Flags, here.Flags = nil, nil
		run.GoModel = run.GoModel || here.GoModel // a deploy may bring one in, but a worker without one is another program
	}
	if r.alike(run, here) {
		return nil
	}
	return explain(errElsewhere, "run %[1]s goes on with %[2]s, and this process has %[3]s: use `troupe runs resume %[1]s`", root, run, here)
}

// checkGoTools keeps an approved call from being lost for want of its tool.
func (r *Runner) checkGoTools(run journal.Settings, root string) error {
	if run.GoTools && !r.Origin.GoTools {
		return explain(errElsewhere, "run %s began in a Go program that has tools of its own: "+
			"resume it there, and keep other servers off that program's store", root)
	}
	return nil
}

// alike compares settings as a journal keeps them, since an endpoint may hold a secret.
func (r *Runner) alike(a, b journal.Settings) bool {
	return r.Redactor.String(a.String()) == r.Redactor.String(b.String())
}

// stopsStray reports whether a run that is refused here is to be stopped. A worker does that
// to a server's run, which no command stands by, so that its owner hears of it.
func (x *execution) stopsStray() bool {
	return x.r.served.Load() && x.state.Origin().Binding != journal.BindsAll
}

// moveHere gives the run this process's settings, unless it has them.
func (x *execution) moveHere() error {
	if x.r.alike(x.state.Origin().Settings, x.r.Origin.Settings) {
		return nil
	}
	return x.record(&journal.RunMoved{Settings: x.r.Origin.Settings})
}

// giveBack leaves a run as it was before the claim, since its own command may be about to take it.
// A worker also takes it off the queue, or it would be handed the same run for ever.
func (x *execution) giveBack(ctx context.Context, refusal error) error {
	row := x.row
	back := store.Change{State: store.Ready, Status: row.Status, Turns: row.Turns, ToolCalls: row.ToolCalls, Unqueue: x.r.served.Load()}
	if row.Orphaned {
		back.State = store.Running // the claim is then abandoned, so the next one is still a takeover
	}
	if err := x.write(ctx, back); err != nil {
		return err
	}
	return refusal
}

// wouldMove reports whether a run that is resumed here takes on other settings.
func (r *Runner) wouldMove(ctx context.Context, run store.Run) (bool, error) {
	origin, err := r.Runs.Origin(ctx, run)
	if err != nil {
		return false, err
	}
	return !r.alike(origin.Settings, r.Origin.Settings), r.checkGoTools(origin.Settings, run.Root)
}

// Origin returns a run's pack, and the settings that it was started with or last moved to.
func (r *Reader) Origin(ctx context.Context, run store.Run) (journal.Origin, error) {
	started, err := r.Started(ctx, run.ID)
	if err != nil {
		return journal.Origin{}, err
	}
	return started.Origin.After(summaryOf(run).Moved), nil
}
