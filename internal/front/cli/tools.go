package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/mcpwire"
	"github.com/troupe/troupe/internal/text/suggest"
	"github.com/troupe/troupe/internal/text/terminal"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func toolsCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	return parent("tools", "List and call tools, or serve a built-in server",
		toolsList(out, global, open), toolsCall(out, global, open), toolsServe(out, global, open))
}

// toolsOf returns an agent's tools or, given none, those of the servers that pattern may name.
func toolsOf(ctx context.Context, global *globalFlags, open *opener, agentName, pattern string) (tool.Set, []tool.Spec, error) {
	a, err := open.app(ctx, withoutModels(global.options))
	if err != nil {
		return nil, nil, err
	}
	if a.Pack.Path == "" && global.options.MCPConfig == "" {
		return nil, nil, usage("there is no pack here: name one with --pack, give --mcp-config FILE, or run troupe init")
	}
	if agentName == "" {
		set, err := a.Tools(pattern)
		if err != nil {
			return nil, nil, err
		}
		specs, err := set.List(ctx)
		for _, server := range a.Pool.States() {
			if err == nil && server.Err != nil && policy.OnServer(pattern, server.Name) {
				err = fmt.Errorf("%s cannot be called while server %s is down", pattern, server.Name)
			}
		}
		return set, specs, err
	}
	agent, err := a.Agent(agentName)
	if err != nil {
		return nil, nil, err
	}
	toolset, err := a.Runner.Toolset(ctx, agent)
	if err != nil {
		return nil, nil, err
	}
	return agent.Tools, toolset.Specs, nil
}

// withoutModels lets a command look at agents whose models have no key.
func withoutModels(o app.Options) app.Options {
	o.Model = "fixed"
	return o
}

func toolsList(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var agent string
	cmd := &cobra.Command{
		Use: "list", Short: "List the tools of every server, or those that an agent may call", Args: takes(),
		Example: "  troupe tools list\n  troupe tools list -a support --json\n  troupe tools list --mcp-config .mcp.json",
		RunE: action(func(ctx context.Context, _ []string) error {
			_, specs, err := toolsOf(ctx, global, open, agent, "*")
			if err != nil {
				return err
			}
			return out.printTools(specs)
		}),
	}
	global.addAgentFlag(cmd, &agent)
	global.addServerFlag(cmd)
	return cmd
}

func (p *printer) printTools(specs []tool.Spec) error {
	switch {
	case p.json:
		return p.printJSON(append([]tool.Spec{}, specs...))
	case len(specs) == 0:
		p.say("No tools. A pack lists its servers under servers, and an agent its tools under tools.")
		return nil
	}
	room := 80
	if p.stdout.Live {
		longest := slices.MaxFunc(specs, func(a, b tool.Spec) int { return len(a.Name) - len(b.Name) })
		room = max(p.stdout.Width()-len(longest.Name+"  destructive  untrusted, sends  "), 20)
	}
	var rows [][]string
	for _, spec := range specs {
		description := terminal.Line(p.redactor.String(spec.Description), room)
		rows = append(rows, []string{spec.Name, effect(spec), strings.Join(mcpwire.LabelNames(spec), ", "), description})
	}
	p.stdout.Table([]string{"TOOL", "EFFECT", "LABELS", "DESCRIPTION"}, rows)
	return nil
}

func effect(spec tool.Spec) string {
	switch {
	case spec.ReadOnly:
		return "read-only"
	case spec.Destructive:
		return "destructive"
	case spec.Idempotent:
		return "idempotent"
	case spec.Unmarked:
		return "unmarked"
	}
	return "writes"
}

func toolsCall(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var agent string
	cmd := &cobra.Command{
		Use: "call NAME [JSON]", Short: "Call a tool yourself, with no model and no approval", Args: takes("a tool's name", "[JSON]"),
		Example: `  troupe tools call toolbox__calculate '{"expression": "6 * 7"}'`,
		RunE: action(func(ctx context.Context, args []string) error {
			name, arguments := args[0], cmp.Or(strings.Join(args[1:], ""), "{}")
			if err := json.Unmarshal([]byte(arguments), new(map[string]json.RawMessage)); err != nil {
				return usage(`the arguments must be a JSON object, such as '{"path": "notes.txt"}': %v`, err)
			}
			set, specs, err := toolsOf(ctx, global, open, agent, name)
			if err != nil {
				return err
			}
			name, err = pickTool(name, specs)
			if err != nil {
				return err
			}
			call := &tool.Call{Name: name, Arguments: json.RawMessage(arguments), Key: runner.NewID()}
			result, err := callToEnd(ctx, set, call)
			if err != nil {
				return err
			}
			return out.printToolResult(result)
		}),
	}
	global.addAgentFlag(cmd, &agent)
	global.addServerFlag(cmd)
	return cmd
}

// callToEnd makes a call outside a run, and sleeps for as long as a run would be parked on it.
func callToEnd(ctx context.Context, set tool.Set, call *tool.Call) (*tool.Result, error) {
	for {
		result, err := set.Call(ctx, call)
		if err != nil || result.Pending == nil {
			return result, err
		}
		pending := result.Pending
		call.Resume = &tool.Resume{State: pending.State}
		if len(pending.Questions) > 0 {
			giveUp(ctx, set, call, pending)
			return nil, fmt.Errorf("%s asks a question, which only a run can wait for: %s",
				call.Name, pending.Questions[0].Message)
		}
		if ctxtime.Sleep(ctx, pending.After) != nil {
			giveUp(ctx, set, call, pending)
			return nil, ctx.Err()
		}
	}
}

// giveUp does its best to stop a parked call's task, which nobody will come back for.
func giveUp(ctx context.Context, set tool.Set, call *tool.Call, pending *tool.Pending) {
	if !pending.Repeatable {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	call.Resume.Cancel = true
	_, _ = set.Call(ctx, call) // the command fails either way
}

func pickTool(name string, specs []tool.Spec) (string, error) {
	var names, matches []string
	for _, spec := range specs {
		names = append(names, spec.Name)
		if policy.Match(name, spec.Name) {
			matches = append(matches, spec.Name)
		}
	}
	switch {
	case slices.Contains(names, name):
		return name, nil
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return "", usage("%q may mean %s", name, strings.Join(matches, " or "))
	}
	return "", usage("there is no tool %q%s (see troupe tools list)", name, suggest.Hint(name, names))
}

func (p *printer) printToolResult(result *tool.Result) (err error) {
	if p.json {
		err = p.printJSON(result)
	} else {
		err = p.print(cmp.Or(model.TextOf(result.Content), string(result.Structured)))
		for _, part := range result.Content {
			if part.Type == model.MediaPart {
				p.say("The result also has %d bytes of %s, which --json prints.", len(part.Data), part.MIME)
			}
		}
	}
	if err == nil && result.IsError {
		return exitFailed
	}
	return err
}
