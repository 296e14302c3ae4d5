package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/front/pmcp/teamserve"
	"github.com/troupe/troupe/internal/front/pmcp/walkthrough"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/model"
)

const teamDataDir = "./team-mcp-data"

// teamDev is the flags and the argument of team dev.
type teamDev struct {
	*printer
	global *globalFlags
	open   *opener
	fg     *foreground

	path, team, message       string
	llm, modelID, keyVariable string
	serve                     bool
	port                      uint16
}

func teamCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	d := teamDev{printer: out, global: global, open: open, fg: fg}
	cmd := &cobra.Command{
		Use: "dev [MESSAGE]", Short: "Walk a team through a document review, run it, or serve it", Args: takes("[MESSAGE]"),
		Long: "Walk a team through a document review, offline: scripted members make real calls to the servers that\n" +
			"the team has. Without --package it is a built-in team, and --llm writes only the last answer.\n" +
			"Given a MESSAGE, or both --package and --llm, the team runs on real models instead.\n\n" +
			"--data-dir is " + teamDataDir + " by default. It holds the members' packages, the files and the runs.",
		Example: "  troupe team dev\n" +
			"  troupe team dev --package desk.json --llm http://localhost:11434/v1 \"Draft a launch plan\"\n" +
			"  troupe team dev --serve --port 8081",
		RunE: action(func(ctx context.Context, args []string) error {
			d.message = strings.Join(args, "")
			return d.run(ctx)
		}),
	}
	f := cmd.Flags()
	f.StringVar(&d.path, "package", "", "the team package's `FILE`")
	f.StringVar(&d.llm, "llm", "", "the base `URL` of an OpenAI-compatible server, for every member")
	f.StringVar(&d.modelID, "model", localModel, "the model's `NAME` on that server")
	f.StringVar(&d.keyVariable, "llm-api-key-env", "", "the `VARIABLE` that holds the server's key")
	global.addInsecureFlag(cmd)
	f.BoolVar(&d.serve, "serve", false, "serve team-mcp over HTTP instead")
	f.Uint16Var(&d.port, "port", 8080, "the `PORT` to serve on")
	global.addAgentFlag(cmd, &d.team)
	return parent("team", "Try PMCP team packages", cmd)
}

func (d teamDev) run(ctx context.Context) error {
	d.path = cmp.Or(d.path, d.global.options.Path)
	scripted := !d.serve && d.message == "" && (d.path == "" || d.llm == "")
	switch {
	case d.llm == "" && (d.modelID != localModel || d.keyVariable != ""):
		return usage("--model and --llm-api-key-env go with --llm URL")
	case d.serve && d.message != "":
		return usage("--serve takes no MESSAGE: its clients send them")
	case scripted && d.json:
		return usage("the walkthrough has no result to print as JSON: leave out --json, or give a MESSAGE")
	}
	options, err := d.appOptions()
	if err != nil {
		return err
	}
	if scripted {
		options.Models = walkthrough.Models(d.llm != "")
		options.EditPack = walkthrough.SimplifyAgents
	}
	a, err := d.open.app(ctx, options)
	if err != nil {
		return err
	}
	team, err := a.Team(d.team)
	switch {
	case err != nil:
		return err
	case d.serve:
		return d.serveMembers(ctx, a, team)
	case scripted:
		return d.hosting(ctx, a, team, "doc-review flow", func(h *teamserve.Hosting) error {
			return walkthrough.Play(ctx, serviceOf(a), team, h, d.print)
		})
	}
	return d.hosting(ctx, a, team, "team run", func(*teamserve.Hosting) error {
		in := service.Request{Agent: team.Name, Parts: []model.Part{model.Text(cmp.Or(d.message, "Begin your work."))}}
		return d.fg.runOnce(ctx, a, display{}, in)
	})
}

func (d teamDev) appOptions() (options app.Options, err error) {
	d.global.options.DataDir = cmp.Or(d.global.options.DataDir, teamDataDir)
	options = d.global.options
	options.Path, options.ShareFiles = d.path, true
	if d.llm != "" {
		options.Model, options.Endpoint, options.KeyVariable = "openai-compat/"+d.modelID, d.llm, d.keyVariable
	}
	if d.path == "" {
		options.Path, err = writeDemo(options.DataDir, "doc-review-team.yaml", walkthrough.Team)
	}
	return options, err
}

// hosting calls work while the team's servers are up, and then reports how many it stopped.
func (d teamDev) hosting(ctx context.Context, a *app.App, team *pack.Team, what string, work func(*teamserve.Hosting) error) error {
	h, err := teamserve.Host(ctx, a, team, d.log)
	if err != nil {
		return err
	}
	for _, attached := range app.Attachments(team) {
		d.say("%s is attached to %s: %s", attached.Server, team.Name, attached.Why)
	}
	err = work(h)
	joined := h.Shutdown()
	if err == nil && !d.json {
		return d.print(fmt.Sprintf("✓ %s complete — %d hosting task(s) torn down cleanly.", what, joined))
	}
	return err
}

func (d teamDev) serveMembers(ctx context.Context, a *app.App, team *pack.Team) error {
	served, err := teamserve.New(a, team, teamserve.Members, d.log)
	if err != nil {
		return err
	}
	over := transport{kind: "http"}
	over.Addr = net.JoinHostPort("127.0.0.1", strconv.Itoa(int(d.port)))
	over.ready = func(url string) { fmt.Fprintln(d.stdout, "Serving team-mcp over HTTP at", url) }
	return serveMCP(ctx, d.printer, a, teamserve.Members, served.Service, served.Server, over)
}
