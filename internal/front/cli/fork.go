package cli

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

// forkFlags are those of troupe runs fork.
type forkFlags struct {
	service.Forking
	input, answer string
	decision      service.Decision
	approve, deny bool
	limits        limitsFlag
	show          display
}

func runsFork(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	var flags forkFlags
	cmd := onRun(global, open, &cobra.Command{
		Use: "fork ID --at SEQ", Short: "Go on from any point of a run, as a new run",
		Long: `Start a new run that has another's history up to event SEQ (see runs show ID --events).
The original is untouched. From there on the model and the tools are real, and approvals are
asked afresh. So is any tool that the original wrote with after that point.`,
		Example: `  troupe runs fork last --at 7 --model local
  troupe runs fork k3x9 --at 1 --input "The same, for order 1002"
  troupe runs fork k3x9 --at 9 --deny --note "Offer a voucher"`,
	}, func(ctx context.Context, svc *service.Service, run *service.Result, _ []string) error {
		return fork(ctx, out, open, fg, svc, run, &flags)
	})
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("input") && strings.TrimSpace(flags.input) == "" {
			return usage("--input is empty: give a text, or leave it out to keep the original's")
		}
		flags.OtherModel = cmd.Flags().Changed("model")
		return nil
	}
	f := cmd.Flags()
	f.Int64Var(&flags.At, "at", 0, "the `SEQ` of the last event to keep")
	f.StringVar(&flags.input, "input", "", "replace the run's input with this `TEXT`; attachments stay")
	f.BoolVar(&flags.approve, "approve", false, "approve what the run waited for at that event")
	f.BoolVar(&flags.deny, "deny", false, "deny it")
	f.StringVar(&flags.answer, "answer", "", "answer it with this `JSON`, or option")
	f.StringVar(&flags.decision.Note, "note", "", "add this `TEXT` to the decision")
	_ = cmd.MarkFlagRequired("at") // fails only for a flag that does not exist
	cmd.MarkFlagsMutuallyExclusive("approve", "deny", "answer")
	global.addModelFlags(cmd)
	flags.limits.addTo(cmd)
	flags.show.addTo(cmd)
	addYesFlag(cmd, &flags.AutoApprove)
	return cmd
}

func fork(
	ctx context.Context, out *printer, open *opener, fg *foreground,
	svc *service.Service, run *service.Result, flags *forkFlags,
) error {
	decided, err := flags.decided(ctx, svc, run.ID)
	if err != nil {
		return err
	}
	a, err := open.appOf(ctx, svc, run)
	if err != nil {
		return err
	}
	svc = serviceOf(a)
	flags.ID = service.NewID()
	flags.Limits = flags.limits.value()
	if flags.input != "" {
		flags.Input = []model.Part{model.Text(flags.input)}
	}
	fork, err := svc.Fork(ctx, operator(), run.ID, flags.Forking)
	if err != nil {
		return err
	}
	if !flags.show.quiet {
		out.say("Run %s goes on from event %d of run %s.", flags.ID, flags.At, run.ID)
		if len(fork.Ask) > 0 && !flags.AutoApprove {
			out.say("What the original did after that is not undone, so the fork asks before %s.", strings.Join(fork.Ask, ", "))
		}
	}
	if decided != nil {
		defer redecide(ctx, out, svc, decided, flags)()
	}
	return fg.resume(ctx, svc, flags.show, flags.ID)
}

// decided returns the wait that the flags decide, if they decide one.
func (f *forkFlags) decided(ctx context.Context, svc *service.Service, id string) (found *journal.WaitOpened, err error) {
	switch deciding := f.approve || f.deny || f.answer != ""; {
	case !deciding && f.decision.Note != "":
		return nil, usage("--note goes with --approve, --deny or --answer")
	case !deciding:
		return nil, nil
	}
	waits := map[string]*journal.WaitOpened{}
	var points []int64
	err = svc.Events(ctx, operator(), id, 0, func(e journal.Event) error {
		var w *journal.WaitOpened
		if opened, ok := e.Body.(*journal.WaitOpened); ok && opened.Kind.ForPerson() {
			w = opened
			waits[opened.ID] = opened
			points = append(points, e.Seq)
		} else if closed, ok := e.Body.(*journal.WaitClosed); ok {
			w = waits[closed.ID]
		}
		if e.Seq == f.At {
			found = w
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case points == nil:
		return nil, usage("run %s asked nobody, so there is nothing to decide; if one of its children asked, fork that child", id)
	case found == nil:
		return nil, usage("event %d is no approval or question, so there is nothing to decide; those of run %s are %v",
			f.At, id, points)
	case found.Gates() && f.AutoApprove:
		return nil, usage("--yes would decide first: leave it out, or leave out the decision")
	case found.Gates():
		f.Ask = []string{found.Tool} // or a denied call would be made, under a pack that no longer asks
	}
	wait := service.Wait{WaitOpened: *found}
	if f.answer != "" {
		f.decision.Content = contentFor(wait, f.answer)
	}
	f.decision.Approve = !f.deny
	if f.decision.Approve {
		if _, err := wait.Accept(f.decision.Content); err != nil {
			return nil, usage("the answer does not fit event %d: %v", f.At, err)
		}
	}
	return found, nil
}

// redecide decides the wait that a fork's original had as soon as the fork opens it, which
// may be in the middle of a call.
func redecide(ctx context.Context, out *printer, svc *service.Service, was *journal.WaitOpened, flags *forkFlags) (stop func()) {
	var used atomic.Bool
	// Of every run, so that it hears before the observer that would ask at the terminal.
	unobserve := observe(svc, service.Observer{Event: func(e journal.Event) {
		w, ok := e.Body.(*journal.WaitOpened)
		if !ok || e.Run != flags.ID || !sameQuestion(w, was) || used.Swap(true) {
			return
		}
		if _, err := svc.Decide(ctx, operator(), w.ID, flags.decision); err != nil {
			out.warn("the decision was not used: " + err.Error())
		}
	}})
	return func() {
		unobserve()
		if !used.Load() {
			out.warn("the decision was not used, because the fork stopped before it came to that question; " +
				"if it stopped for the call's approval, fork again with --yes")
		}
	}
}

// sameQuestion takes any approval of a call for the same, since a fork may ask for another reason.
func sameQuestion(a, b *journal.WaitOpened) bool {
	return a.Kind == b.Kind && a.Call == b.Call && a.Gates() == b.Gates() && a.Key == b.Key && a.Message == b.Message
}
