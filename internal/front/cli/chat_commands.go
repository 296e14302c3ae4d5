package cli

import (
	"context"
	"io"
	"strings"
	"unicode"

	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
)

const chatHelp = `  /tools         list the tools that the agent may call
  /model [NAME]  show the model, or go on with another: an alias, or PROVIDER/MODEL
  /cost          show what this conversation has used
  /retry         go on with a reply that an outage or a crash stopped
  /withdraw      take back a call that waits for an approval
  /new           start another conversation
  /help          show this
  /quit, Ctrl-D  leave
  Enter          during a reply, give what you have typed to the agent's next turn
  Ctrl-C         stop the reply, and keep the conversation
  Alt-Enter      break the line; pasted text keeps its line breaks too
  Up, Down       bring back earlier messages`

// slashCommand splits "/name argument". A message that starts with a path such as /etc/hosts is not one.
func slashCommand(line string) (name, argument string, ok bool) {
	name, argument, _ = strings.Cut(line, " ")
	ok = len(name) > 1 && strings.TrimRightFunc(name, unicode.IsLetter) == "/"
	return name, strings.TrimSpace(argument), ok
}

func (c *chat) runSlashCommand(ctx context.Context, name, argument string) error {
	switch name {
	case "/tools":
		return c.showTools(ctx)
	case "/model":
		return c.chooseModel(argument)
	case "/cost":
		return c.showCost(ctx)
	case "/retry":
		return c.retry(ctx)
	case "/withdraw":
		return c.withdraw(ctx)
	case "/new":
		c.sayGoodbye(ctx)
		c.input.Thread = newThread()
		c.say("This is a new conversation.")
	case "/help":
		c.say("%s", chatHelp)
	case "/quit", "/exit":
		return io.EOF
	default:
		known := []string{"/tools", "/model", "/cost", "/retry", "/withdraw", "/new", "/help", "/quit"}
		return usage("there is no command %s%s", name, suggest.Hint(name, known))
	}
	return nil
}

func (c *chat) showTools(ctx context.Context) error {
	agent, err := c.app.Agent(c.input.Agent)
	if err != nil {
		return err
	}
	toolset, err := c.app.Runner.Toolset(ctx, agent)
	if err != nil {
		return err
	}
	return c.printTools(toolset.Specs)
}

func (c *chat) showCost(ctx context.Context) error {
	runs, err := c.runs(ctx, 0)
	if err != nil {
		return err
	}
	var total trace.Meter
	for _, run := range runs {
		total.Turns += run.Turns
		total.Usage = total.Usage.Add(run.Usage)
	}
	c.say("%s · %s", trace.Count(len(runs), "message"), total)
	return nil
}

func (c *chat) modelName() string {
	agent, err := c.app.Agent(c.input.Agent)
	if err != nil || len(agent.Models) == 0 {
		return "its members' models"
	}
	return agent.Models[0].Name
}

func (c *chat) chooseModel(ref string) error {
	if ref != "" {
		other := c.app.WithModel(ref, c.endpointFor(ref))
		if _, err := other.Agent(c.input.Agent); err != nil {
			return err
		}
		c.open.tracing.watch(other.Runner, other.Pack.Servers)
		c.use(other)
		c.say("The conversation goes on with %s.", c.modelName())
		return nil
	}
	var aliases []string
	for _, alias := range pack.InOrder(c.app.Pack.Models) {
		if alias.Provider != "sampling" {
			aliases = append(aliases, alias.Name)
		}
	}
	c.say("%s runs on %s. /model takes %s.", c.input.Agent, c.modelName(), strings.Join(append(aliases, "or PROVIDER/MODEL"), ", "))
	return nil
}

// endpointFor keeps --endpoint for the model that it came with and for bare names, so
// that no other provider's key is sent there.
func (c *chat) endpointFor(ref string) string {
	if _, err := c.app.Pack.Model(ref); err != nil || ref == c.global.options.Model {
		return c.global.options.Endpoint
	}
	return ""
}
