package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/cli/lineedit"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
)

func chatCommand(global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	c := &chat{driver: driver{foreground: fg, traced: true}, open: open}
	var limits limitsFlag
	cmd := &cobra.Command{
		Use: "chat", Short: "Talk with an agent or a team", Args: takes(),
		Long: "Talk with an agent or a team. Each message is a run on one thread, and --limit applies to each.\n\n" + chatHelp + `

In a pipe, each line is a message. The first run that does not complete ends the chat, with the
exit code that run would have.`,
		Example: "  troupe chat\n  troupe chat -a support --thread alice\n  troupe chat --model ollama/llama3.2 --mcp-config .mcp.json",
		RunE: action(func(ctx context.Context, _ []string) error {
			c.input.Limits = limits.value()
			if err := c.prepare(ctx); err != nil {
				return err
			}
			return c.converse(ctx)
		}),
	}
	global.addAgentFlag(cmd, &c.input.Agent)
	global.addModelFlags(cmd)
	limits.addTo(cmd)
	cmd.Flags().StringVar(&c.input.Thread, "thread", "", "go on with the conversation of this `NAME`")
	addYesFlag(cmd, &c.input.AutoApprove)
	addUntrustedFlag(cmd, &c.input.Labels.Untrusted)
	return cmd
}

// chat is a conversation: a run for each message, all on one thread.
type chat struct {
	driver
	open  *opener
	app   *app.App
	input service.Request // what all its runs share
	read  func(ctx context.Context, prompt string) (string, error)

	// overhear reads a line while a reply is under way. It is nil where lines take turns, as in a pipe.
	overhear   func(ctx context.Context) (string, error)
	typedAhead []string // overheard, and left for the prompt
}

func (c *chat) attended() bool { return c.asker != nil }

func newThread() string { return "chat-" + service.NewID()[:8] }

// use has the next messages go to a. No run may be under way.
func (c *chat) use(a *app.App) {
	c.app = a
	c.service = serviceOf(a)
	c.drained = c.signals.drainOnTerminate(c.service)
}

func (c *chat) prepare(ctx context.Context) error {
	a, err := c.open.app(ctx, c.global.options)
	if err != nil {
		return err
	}
	c.use(a)
	c.input.Agent, err = a.Choose(c.input.Agent)
	if err != nil {
		return err
	}
	c.input.Thread = cmp.Or(c.input.Thread, newThread())
	c.trace.HideText = true
	switch {
	case !terminal.Is(os.Stdin) || !terminal.Is(os.Stderr):
		c.read = newLineReader(os.Stdin, io.Discard).read
	case !c.stderr.Live:
		c.read = newLineReader(os.Stdin, c.stderr).read
		c.asker = &asker{c.advisor, c.read}
	default:
		c.useEditor()
	}
	_, err = c.app.Agent(c.input.Agent)
	return err
}

func (c *chat) useEditor() {
	path := filepath.Join(c.global.dataDir(), "chat_history")
	history := lineedit.LoadHistory(path, c.redactor.String, func(err error) { c.warn("what you type is not being saved: " + err.Error()) })
	editor := lineedit.New(os.Stdin, c.stderr, history)
	c.read, c.overhear = editor.Read, editor.Overhear
	c.asker = &asker{c.advisor, func(ctx context.Context, prompt string) (string, error) {
		answer, err := editor.Ask(ctx, prompt)
		if errors.Is(err, lineedit.ErrInterrupted) { // a raw terminal sends no signal
			c.signals.interrupt()
		}
		return answer, err
	}}
}

func (c *chat) converse(ctx context.Context) error {
	c.greet()
	defer c.sayGoodbye(context.WithoutCancel(ctx))
	for line := ""; ; {
		err := c.handle(ctx, line)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && (!c.attended() || ctx.Err() != nil) {
			return err
		}
		if err != nil && !errors.As(err, new(exitCode)) && !errors.Is(err, context.Canceled) {
			c.sayError(err.Error())
		}
		line, err = c.nextLine(ctx)
		if err != nil {
			return err
		}
	}
}

// nextLine returns what the person enters. The end of their input is /quit.
func (c *chat) nextLine(ctx context.Context) (string, error) {
	if len(c.typedAhead) > 0 {
		line := c.typedAhead[0]
		c.typedAhead = c.typedAhead[1:]
		return line, nil
	}
	ctx, cancel := c.untilDrained(ctx)
	defer cancel()
	for ctx.Err() == nil {
		if c.attended() {
			fmt.Fprintln(c.stderr)
		}
		line, err := c.read(ctx, c.stderr.Paint(terminal.Bold.With(terminal.Green), "> "))
		switch {
		case errors.Is(err, lineedit.ErrInterrupted):
			c.hint("Ctrl-D leaves.")
		case errors.Is(err, io.EOF):
			return cmp.Or(line, "/quit"), nil
		case ctx.Err() == nil:
			return strings.TrimPrefix(line, "\uFEFF"), err
		}
	}
	return "", context.Cause(ctx)
}

// handle acts on one line. A run that was left waiting gets it, since a thread has one run at a time.
func (c *chat) handle(ctx context.Context, line string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer c.signals.divertInterrupt(cancel)()
	if name, argument, ok := slashCommand(line); ok {
		return c.runSlashCommand(ctx, name, argument)
	}
	if taken, err := c.resumeWaiting(ctx, line); taken || err != nil || line == "" {
		if !taken && line != "" {
			c.hint("Your message was not sent.")
		}
		return err
	}
	in := c.input
	in.ID, in.Parts = service.NewID(), []model.Part{model.Text(line)}
	return c.turn(ctx, in.ID, func(ctx context.Context) (*service.Result, error) { return c.service.Run(ctx, operator(), in) })
}

// runs returns the thread's runs, the latest first. A limit of zero is none.
func (c *chat) runs(ctx context.Context, limit int) ([]*service.Result, error) {
	query := service.RunQuery{Page: service.Page{Size: limit}, Own: true, Thread: c.input.Thread}
	runs, _, err := c.service.Runs(ctx, operator(), query)
	return runs, err
}

// retry resumes the thread's last run, which a new message would leave behind.
func (c *chat) retry(ctx context.Context) error {
	runs, err := c.runs(ctx, 1)
	if err != nil {
		return err
	}
	if len(runs) == 0 || runs[0].Status != journal.RetryRequired && runs[0].Status != journal.Interrupted {
		return usage("there is nothing to retry: no outage or crash stopped the last reply")
	}
	with := service.Resumption{AutoApprove: c.input.AutoApprove, Move: true} // to the model that /model has chosen
	if _, err := c.service.Resume(ctx, operator(), runs[0].ID, with); err != nil {
		return err
	}
	return c.driveRun(ctx, runs[0])
}

func (c *chat) driveRun(ctx context.Context, run *service.Result) error {
	c.trace.Continue(run)
	return c.turn(ctx, run.ID, func(ctx context.Context) (*service.Result, error) { return c.service.Drive(ctx, operator(), run.ID) })
}

// turn sees one run through, and returns its exit code.
func (c *chat) turn(ctx context.Context, id string, begin beginFunc) error {
	agent, err := c.app.Agent(c.input.Agent)
	if err != nil {
		return err
	}
	reply := &replyView{printer: c.printer, run: id}
	if c.stdout.Live && !c.json && agent.Output == nil {
		defer observe(c.service, reply.observer())()
	}
	if c.overhear != nil {
		c.listen = func() (stop func()) { return c.listenFor(ctx, id) }
	}
	result, err := c.drive(ctx, begin)
	if err != nil {
		return err
	}
	defer c.service.FlushWebhook(ctx)
	if err := reply.finish(result); err != nil {
		return err
	}
	c.trace.Close(result)
	switch {
	case result.Status == journal.Waiting && c.attended():
		c.hint("Press Enter to be asked again. You can also write to the agent meanwhile, /withdraw the request, or start a /new conversation.")
	case result.Status == journal.RetryRequired && c.attended():
		c.sayWhy(result)
		c.hint("Nothing is lost. Type /retry to go on from there, after /model if you like. A new message leaves it behind.")
	default:
		c.advise(result)
	}
	return exitCodeOf(result.Status)
}

func (c *chat) greet() {
	if !c.attended() {
		return
	}
	fmt.Fprintln(c.stderr, c.stderr.Paint(terminal.Cyan, "●"), c.stderr.Paint(terminal.Bold, c.clean(c.input.Agent)),
		c.stderr.Paint(terminal.Dim, c.clean("on "+c.modelName()+" · /help for commands · Ctrl-D leaves")))
	c.noteModel(c.app, c.input.Agent)
}

// sayGoodbye tells how to come back to the thread, if anything was said on it.
func (c *chat) sayGoodbye(ctx context.Context) {
	if runs, err := c.runs(ctx, 1); err != nil || len(runs) == 0 {
		return
	}
	args := "chat"
	o := c.app.Options()
	for _, flag := range [][2]string{
		{"-f", o.Path}, {"--station", o.Station}, {"-a", c.input.Agent}, {"--thread", c.input.Thread},
		{"--model", o.Model}, {"--endpoint", o.Endpoint}, {"--mcp-config", o.MCPConfig},
	} {
		if flag[1] != "" {
			args += " " + flag[0] + " " + shellQuote(flag[1])
		}
	}
	c.say("To come back to this conversation:\n  %s", c.global.command(args))
}
