package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/service"
)

func runCommand(out *printer, global *globalFlags, open *opener, fg *foreground) *cobra.Command {
	var in service.Request
	var limits limitsFlag
	var attachments []string
	var show display
	cmd := &cobra.Command{
		Use:   "run [PROMPT]",
		Short: "Run an agent or a team once",
		Long: `Run an agent or a team once. Piped input is added to the prompt.

On a terminal, run asks for approvals. Elsewhere it ends as waiting, and prints how to go on.

Exit codes: 0 completed, 1 failed, 2 wrong flags or pack, 3 limit reached, 4 waiting,
5 retry required, 130 cancelled.`,
		Example: `  troupe run "Where is order 1001?"
  git diff | troupe run -a reviewer --limit cost=0.50 --json
  troupe run --thread alice "And the one before that?"
  troupe run --model anthropic/claude-sonnet-5-5 --mcp-config .mcp.json "Tidy my notes"`,
		RunE: action(func(ctx context.Context, args []string) error {
			a, err := open.app(ctx, global.options)
			if err != nil {
				return err
			}
			in.Agent, err = a.Choose(in.Agent)
			if err != nil {
				return err
			}
			if err := a.Buildable(in.Agent); err != nil { // before a team's first members have been paid for
				return err
			}
			in.Parts, err = readInput(ctx, out, strings.Join(args, " "), attachments)
			if err != nil {
				return err
			}
			if !show.quiet {
				fg.noteModel(a, in.Agent)
			}
			in.Limits = limits.value()
			return fg.runOnce(ctx, a, show, in)
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	global.addAgentFlag(cmd, &in.Agent)
	global.addModelFlags(cmd)
	limits.addTo(cmd)
	show.addTo(cmd)
	cmd.Flags().StringVar(&in.Thread, "thread", "", "go on with the conversation of this `NAME`")
	cmd.Flags().StringArrayVar(&attachments, "attach", nil, "add a text, image or PDF `FILE` to the prompt; may be repeated")
	addYesFlag(cmd, &in.AutoApprove)
	addUntrustedFlag(cmd, &in.Labels.Untrusted)
	return cmd
}

func addYesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "approve every call that needs no particular role")
}

func addUntrustedFlag(cmd *cobra.Command, untrusted *bool) {
	cmd.Flags().BoolVar(untrusted, "untrusted", false, "treat the input as a stranger's words")
}
