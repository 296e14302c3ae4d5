package cli

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/terminal"
)

// display is how a run is shown as it goes.
type display struct{ events, quiet bool }

func (d *display) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.events, "events", false, "print the journal as JSON Lines, in place of the answer")
	cmd.Flags().BoolVarP(&d.quiet, "quiet", "q", false, "print no trace")
}

// foreground executes a run in this process, and shows it as it goes.
type foreground struct {
	advisor
	signals *signals
}

// beginFunc starts or resumes a run, and returns when it ends or waits.
type beginFunc func(context.Context) (*service.Result, error)

// execute drives a run from begin, prints its result, and returns its exit code.
func (f *foreground) execute(ctx context.Context, svc *service.Service, show display, begin beginFunc) error {
	if show.events {
		var mu sync.Mutex
		defer observe(svc, service.Observer{Event: func(e journal.Event) {
			mu.Lock()
			defer mu.Unlock()
			if err := f.printLine(e); err != nil {
				f.warn(err.Error())
			}
		}})()
	}
	d := driver{foreground: f, service: svc, traced: !show.quiet, drained: f.signals.drainOnTerminate(svc)}
	if terminal.Is(os.Stdin) && terminal.Is(os.Stderr) {
		d.asker = &asker{f.advisor, newLineReader(os.Stdin, f.stderr).read}
	}
	result, err := d.drive(ctx, begin)
	if err != nil {
		return err
	}
	defer svc.FlushWebhook(ctx)
	if !show.quiet {
		f.trace.Close(result)
	}
	switch {
	case f.json && show.events:
		err = f.printLine(result)
	case f.json:
		err = f.printJSON(result)
	case result.Status == journal.Completed && !show.events:
		err = f.print(result.Text())
	case result.Reply != "" && !show.events:
		err = f.print(result.Reply)
	}
	if err != nil {
		return err
	}
	f.advise(result)
	return exitCodeOf(result.Status)
}

// runOnce starts a run, and executes it.
func (f *foreground) runOnce(ctx context.Context, a *app.App, show display, req service.Request) error {
	svc := serviceOf(a)
	return f.execute(ctx, svc, show, func(ctx context.Context) (*service.Result, error) {
		return svc.Run(ctx, operator(), req)
	})
}

// resume executes a stored run.
func (f *foreground) resume(ctx context.Context, svc *service.Service, show display, root string) error {
	tree, _, err := svc.Runs(ctx, operator(), service.RunQuery{Root: root})
	if err != nil {
		return err
	}
	for _, run := range slices.Backward(tree) {
		f.trace.Continue(run)
	}
	return f.execute(ctx, svc, show, func(ctx context.Context) (*service.Result, error) {
		return svc.Drive(ctx, operator(), root)
	})
}
