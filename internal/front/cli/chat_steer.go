package cli

import (
	"context"
	"errors"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// listenFor sends a run each line that is entered until stop is called. A command, or a line that the run
// does not take, is kept for the prompt. So are all after it, since their order matters.
func (c *chat) listenFor(ctx context.Context, run string) (stop func()) {
	listening, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for len(c.typedAhead) == 0 {
			line, err := c.overhear(listening)
			if err != nil {
				return
			}
			if line != "" && !c.steer(ctx, run, line) {
				c.typedAhead = append(c.typedAhead, line)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// steer reports whether a run has taken a line as a message.
func (c *chat) steer(ctx context.Context, run, line string) bool {
	if _, _, isCommand := slashCommand(line); isCommand {
		return false
	}
	m := service.Steering{Parts: []model.Part{model.Text(line)}, Untrusted: c.input.Labels.Untrusted}
	_, err := c.service.Send(ctx, operator(), run, m)
	return err == nil
}

// unfinished returns the thread's last run if that waits, or has been answered from elsewhere. Otherwise it returns nil.
func (c *chat) unfinished(ctx context.Context) (*service.Result, error) {
	runs, err := c.runs(ctx, 1)
	if err != nil || len(runs) == 0 || runs[0].Status != journal.Waiting && runs[0].Status != journal.Queued {
		return nil, err
	}
	return runs[0], nil
}

// resumeWaiting goes on with the thread's unfinished run, if it has one, and reports whether that took the line.
func (c *chat) resumeWaiting(ctx context.Context, line string) (taken bool, err error) {
	run, err := c.unfinished(ctx)
	if run == nil {
		return false, err
	}
	taken = line != "" && c.steer(ctx, run.ID, line)
	return taken, c.driveRun(ctx, run)
}

// withdraw takes back what the thread's run is waiting for.
func (c *chat) withdraw(ctx context.Context) error {
	run, err := c.unfinished(ctx)
	if run == nil {
		return errors.Join(err, usage("there is nothing to withdraw: no call is waiting"))
	}
	_, err = c.service.Send(ctx, operator(), run.ID, service.Steering{Withdraw: true})
	if service.CodeOf(err) == service.NoModel {
		_, err = c.service.Cancel(ctx, operator(), run.ID)
	}
	if err != nil {
		return err
	}
	return c.driveRun(ctx, run)
}
