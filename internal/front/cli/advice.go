package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/service"
)

// advisor tells a person where a run stands, and what to type next.
type advisor struct {
	*printer
	global *globalFlags
}

func (v advisor) sayWhy(r *service.Result) {
	if r.Error != nil {
		v.sayError(r.Error.Message)
	}
	switch {
	case r.RawOutput == "" || v.json:
	case r.Limit == "turns":
		v.say("Where the run stands:\n%s", r.RawOutput)
	default:
		v.say("The model's last reply was:\n%s", r.RawOutput)
	}
	if r.Unanswered > 0 {
		v.say("The model has not answered %s. Nothing that was sent is lost.", trace.Count(r.Unanswered, "message"))
	}
	if !r.RetryAt.IsZero() && !r.Unqueued {
		v.say("troupe serve tries the run again at %s.", r.RetryAt.Local().Format(time.DateTime))
	}
}

// advise says why a run stopped short, and what to type next.
func (v advisor) advise(r *service.Result) {
	v.sayWhy(r)
	resume := v.global.command("runs resume " + r.ID)
	switch r.Status {
	case journal.Waiting:
		for _, w := range r.Waiting {
			v.describeWait(w)
			v.adviseOn(w, " --resume")
		}
	case journal.LimitReached:
		if r.Parent != "" { // what comes of that is up to the run above it
			return
		}
		if r.Limit == "budget" {
			v.say("The run stopped at a budget of the pack. Once that has room, to go on:\n  %s", resume)
			return
		}
		v.say("The run reached its limit on %s. To go on with a higher one:\n  %s --limit %s=%s", r.Limit, resume, r.Limit, higherLimit(r))
	case journal.RetryRequired:
		v.say("Nothing is lost. To try again:\n  %s", resume)
	case journal.Queued, journal.Interrupted:
		v.say("To go on:\n  %s", resume)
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

func (v advisor) adviseOn(w service.Wait, flags string) {
	switch {
	case w.Kind == journal.Completion:
		return
	case w.Schema != nil:
		v.say("  %s", v.global.command("approvals answer "+w.ID+" "+shellQuote(sampleAnswer(w.Schema))+flags))
	case len(w.Options) > 1:
		v.say("  %s", v.global.command("approvals answer "+w.ID+" "+shellQuote(w.Options[0])+flags))
	default:
		v.say("  %s", v.global.command("approvals approve "+w.ID+flags))
	}
	v.say("  %s", v.global.command("approvals deny "+w.ID+` --note "why"`+flags))
}

func shellQuote(word string) string {
	if regexp.MustCompile(`^[\w./:=@%+-]+$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// noteModel says so when no real model is about to answer, or when one that charges will seem free.
func (v advisor) noteModel(a *app.App, name string) {
	agent, err := a.Agent(name)
	if err != nil {
		return
	}
	switch m := agent.Models[0]; {
	case m.Provider == "script" && v.global.options.Model == "":
		v.hint("This plays a scripted model. For a real one add --model PROVIDER/MODEL, " +
			"such as --model anthropic/claude-sonnet-5-5 or --model ollama/llama3.2.")
	case m.Price == nil && provider.KeyVariable(m.Provider) != "":
		v.hint(fmt.Sprintf("The price of %s is not known, so neither is its cost. "+
			"`troupe models update` may find it, and an alias in a pack can set price.", v.clean(m.Name)))
	}
}

// describeWait shows all that a person needs to decide. Nothing in it is cut short.
func (v advisor) describeWait(w service.Wait) {
	from := ""
	if w.Role != "" {
		from = " from " + w.Role
	}
	switch {
	case w.Kind == journal.Completion:
		v.say("%s waits for its MCP caller's model, so only that caller can resume it. To give up:\n  %s",
			w.Agent, v.global.command("runs cancel "+w.Root))
	case w.Gates():
		var arguments bytes.Buffer
		_ = json.Indent(&arguments, w.Arguments, "  ", "  ") // they were checked before the wait opened
		v.say("%s needs an approval%s (%s) to call\n  %s %s", w.Agent, from, w.Reason, w.Tool, &arguments)
	default:
		v.say("%s needs an answer%s:\n  %s", w.Tool, from, strings.TrimSpace(w.Message+"\n  "+w.URL))
		for i, option := range w.Options {
			v.say("  %d. %s", i+1, option)
		}
	}
	if !w.Deadline.IsZero() {
		v.say("It times out at %s.", w.Deadline.Local().Format(time.DateTime))
	}
}

// howItGoesOn says what will work on a run that has been given an answer or a message.
func (g *globalFlags) howItGoesOn(run *service.Result) string {
	resume := g.command("runs resume " + run.Root)
	if run.Unqueued {
		return "troupe serve leaves this run to the command that began it. To go on with it:\n  " + resume
	}
	return "troupe serve resumes the run by itself. Without it:\n  " + resume
}
