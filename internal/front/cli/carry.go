package cli

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/terminal"
)

// display is how a run is shown as it goes.
type display struct{ events, quiet bool }

func (d *display) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.events, "events", false, "print the journal as JSON Lines, in place of the answer")
	cmd.Flags().BoolVarP(&d.quiet, "quiet", "q", false, "print no trace")
}

// carry sees a run through from begin, reports it, and returns its exit code.
func (s *session) carry(ctx context.Context, svc *service.Service, show display, begin func(context.Context) (*service.Result, error)) error {
	if show.events {
		var mu sync.Mutex
		defer observe(svc, service.Observer{Event: func(e journal.Event) {
			mu.Lock()
			defer mu.Unlock()
			if err := s.printLine(e); err != nil {
				s.warn(err.Error())
			}
		}})()
	}
	d := driver{session: s, service: svc, traced: !show.quiet, drained: s.drainOnTerminate(svc)}
	if terminal.Is(os.Stdin) && terminal.Is(os.Stderr) {
		d.asker = &asker{s, newLineReader(os.Stdin, s.stderr).read}
	}
	result, err := d.drive(ctx, begin)
	if err != nil {
		return err
	}
	defer svc.FlushWebhook(ctx)
	if !show.quiet {
		s.trace.Close(result)
	}
	switch {
	case s.json && show.events:
		err = s.printLine(result)
	case s.json:
		err = s.printJSON(result)
	case result.Status == journal.Completed && !show.events:
		err = s.print(result.Text())
	}
	if err != nil {
		return err
	}
	s.advise(result)
	return exitCodeOf(result.Status)
}

func (s *session) printLine(v any) error {
	line, err := plainjson.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintf(s.stdout, "%s\n", line)
	}
	return err
}

// runOnce starts a run, and sees it through as carry does.
func (s *session) runOnce(ctx context.Context, a *app.App, show display, req service.Request) error {
	svc := serviceOf(a)
	return s.carry(ctx, svc, show, func(ctx context.Context) (*service.Result, error) { return svc.Run(ctx, operator(), req) })
}

// driver drives a run in this process, and puts its questions to the person at the terminal.
type driver struct {
	*session
	service *service.Service
	traced  bool
	asker   *asker // nil if nobody is there
	drained <-chan struct{}
}

func (d *driver) drive(ctx context.Context, begin func(context.Context) (*service.Result, error)) (*service.Result, error) {
	if d.traced {
		defer observe(d.service, d.trace.Observer())()
	}
	for {
		result, err := d.untilSettled(ctx, begin)
		if err != nil || result.Status != journal.Waiting || d.asker == nil {
			return result, err
		}
		begin = func(ctx context.Context) (*service.Result, error) { return d.service.Drive(ctx, operator(), result.ID) }
		decided, err := d.ask(ctx, result.Waiting[0])
		switch {
		case ctx.Err() != nil:
			return d.service.Cancel(context.WithoutCancel(ctx), operator(), result.ID)
		case !decided || err != nil:
			return result, err
		}
	}
}

// untilSettled returns what begin does, meanwhile seeing to questions that hold a call open.
func (d *driver) untilSettled(ctx context.Context, begin func(context.Context) (*service.Result, error)) (result *service.Result, err error) {
	held := make(chan string)
	running, done := context.WithCancel(context.WithoutCancel(ctx))
	defer observe(d.service, service.Observer{Event: func(e journal.Event) {
		if w, ok := e.Body.(*journal.WaitOpened); ok && w.Held {
			go func() {
				select {
				case held <- w.ID:
				case <-running.Done():
				}
			}()
		}
	}})()
	go func() {
		defer done()
		result, err = begin(ctx)
	}()
	defer d.trace.Stop()
	for {
		if d.traced {
			d.trace.Start()
		}
		select {
		case <-running.Done():
			return result, err
		case id := <-held:
			d.trace.Stop()
			d.hold(running, id)
		}
	}
}

func (d *driver) hold(ctx context.Context, id string) {
	w, err := d.service.Wait(ctx, operator(), id)
	open, _, openErr := d.service.Waits(ctx, operator(), service.WaitQuery{IDPrefix: id})
	decided := openErr == nil && len(open) == 0 // as by a fork's flags
	if err == nil && !decided && d.asker != nil {
		decided, err = d.ask(ctx, w)
	}
	if err != nil && ctx.Err() == nil {
		d.warn(err.Error())
	}
	if !decided && ctx.Err() == nil {
		d.say("This server's protocol cannot park a question, so the call stays open and troupe keeps running. From another terminal:")
		d.adviseOn(w, "")
	}
}

func (d *driver) ask(ctx context.Context, w service.Wait) (decided bool, err error) {
	ctx, cancel := d.untilDrained(ctx)
	defer cancel()
	return d.asker.decide(ctx, d.service, w)
}

// untilDrained returns a context that also ends once SIGTERM has handed the runs back.
func (d *driver) untilDrained(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-d.drained:
			cancel(exitHandedBack)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (s *session) sayWhy(r *service.Result) {
	if r.Error != nil {
		fmt.Fprintln(s.stderr, s.stderr.Paint(terminal.Red, "error:"), s.clean(r.Error.Message))
	}
	if r.RawOutput != "" && !s.json {
		s.say("The model's last reply was:\n%s", r.RawOutput)
	}
	if !r.RetryAt.IsZero() {
		s.say("The provider asked to wait until %s. troupe serve picks the run up then.", r.RetryAt.Local().Format(time.DateTime))
	}
}

// advise says why a run stopped short, and what to type next.
func (s *session) advise(r *service.Result) {
	s.sayWhy(r)
	resume := s.command("runs resume " + r.ID)
	switch r.Status {
	case journal.Waiting:
		for _, w := range r.Waiting {
			s.describeWait(w)
			s.adviseOn(w, " --resume")
		}
	case journal.LimitReached:
		if r.Parent != "" { // what comes of that is up to the run above it
			return
		}
		if r.Limit == "budget" {
			s.say("The run stopped at a budget of the pack. Once that has room, to go on:\n  %s", resume)
			return
		}
		s.say("The run reached its limit on %s. To go on with a higher one:\n  %s --limit %s=%s", r.Limit, resume, r.Limit, higherLimit(r))
	case journal.RetryRequired:
		s.say("Nothing is lost. To try again:\n  %s", resume)
	case journal.Queued, journal.Interrupted:
		s.say("To go on:\n  %s", resume)
	}
}

func higherLimit(r *service.Result) string {
	switch l := r.Limits; r.Limit {
	case "tokens":
		return fmt.Sprint(2 * max(l.Tokens, r.Usage.InputTokens+r.Usage.OutputTokens, int(r.Needed)))
	case "cost":
		return fmt.Sprintf("%.3g", 2*max(l.Cost, r.Usage.CostUSD, r.Needed))
	case "time":
		return (2 * time.Duration(l.Time)).String()
	case "output_tokens":
		return fmt.Sprint(max(2*l.OutputTokens, 16000))
	case "repeats":
		return fmt.Sprint(2 * l.Repeats)
	default:
		return fmt.Sprint(2 * l.Turns)
	}
}

func (s *session) adviseOn(w service.Wait, flags string) {
	switch {
	case w.Kind == journal.Completion:
		return
	case w.Schema != nil:
		s.say("  %s", s.command("approvals answer "+w.ID+" "+shellQuote(sampleAnswer(w.Schema))+flags))
	case len(w.Options) > 1:
		s.say("  %s", s.command("approvals answer "+w.ID+" "+shellQuote(w.Options[0])+flags))
	default:
		s.say("  %s", s.command("approvals approve "+w.ID+flags))
	}
	s.say("  %s", s.command("approvals deny "+w.ID+` --note "why"`+flags))
}

// command returns a command line that reaches the same store as this one.
func (s *session) command(args string) string {
	switch {
	case s.databaseURL != os.Getenv("TROUPE_DATABASE_URL"):
		args += " --database-url URL"
	case s.databaseURL == "" && s.options.DataDir != os.Getenv("TROUPE_DATA_DIR"):
		args += " --data-dir " + shellQuote(s.options.DataDir)
	}
	return "troupe " + args
}

func shellQuote(word string) string {
	if regexp.MustCompile(`^[\w./:=@%+-]+$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// noteModel says so when no real model is about to answer, or when one that charges will seem free.
func (s *session) noteModel(a *app.App, name string) {
	agent, err := a.Agent(name)
	if err != nil {
		return
	}
	var note string
	switch m := agent.Models[0]; {
	case m.Provider == "script" && s.options.Model == "":
		note = "This plays a scripted model. For a real one add --model PROVIDER/MODEL, such as --model anthropic/claude-sonnet-5-5 or --model ollama/llama3.2."
	case m.Price == nil && provider.KeyVariable(m.Provider) != "":
		note = fmt.Sprintf("The price of %s is not known, so its cost shows as $0. `troupe models update` may find it, and an alias in a pack can set price.", m.Name)
	default:
		return
	}
	fmt.Fprintln(s.stderr, s.stderr.Paint(terminal.Dim, s.clean(note)))
}
