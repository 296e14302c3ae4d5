package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/eval"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/service"
)

func runsSave(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var force bool
	cmd := onRun(global, open, &cobra.Command{
		Use: "save ID FILE", Short: "Save a run as a test, or add it to a data set", Args: takes("an ID", "a FILE, such as tests/refund.yaml"),
		Long: "Write a run, its children and its thread's earlier runs as a test for troupe test.\n" +
			"If FILE ends in .jsonl, add the run to it as a case for troupe eval.\n" +
			"Known secrets are left out. All else that was said is in the file, so read it before you share it.",
		Example: "  troupe runs save last tests/refund.yaml\n  troupe runs save last cases.jsonl",
	}, func(ctx context.Context, svc *service.Service, run *service.Result, args []string) error {
		path := args[0]
		if rows.IsTable(path) {
			return usage("a case holds more than a table's cells do: add it to a .jsonl file")
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return usage("%s is not a file: give the test a name, such as tests/refund.yaml", path)
		} else if err == nil && !force && !rows.IsJSONLines(path) {
			return usage("%s exists: pick another name, or add --force to replace it", path)
		}
		runs, err := open.store(ctx)
		if err != nil {
			return err
		}
		test, err := replay.Record(ctx, runner.NewReader(runs, ""), run.ID)
		if err != nil {
			return err
		}
		done := "saved run " + run.ID + " as " + path
		if rows.IsJSONLines(path) {
			done = "added run " + run.ID + " to " + path + ", expecting the same answer and calls"
			err = eval.Add(path, test, out.redactor)
		} else {
			err = saveTest(ctx, out, global, svc, run, test, path)
		}
		if err != nil {
			return err
		}
		if out.json {
			return out.printJSON(map[string]string{"id": run.ID, "file": path})
		}
		return out.print(done)
	})
	cmd.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	return cmd
}

// saveTest writes a test and, if the run's pack is at hand, tries it.
func saveTest(
	ctx context.Context, out *printer, global *globalFlags,
	svc *service.Service, run *service.Result, test *replay.Test, path string,
) error {
	origin, err := svc.Origin(ctx, operator(), run.ID)
	if err != nil {
		return err
	}
	options := global.options.Continuing(origin)
	suite, err := replay.Open(replay.Options{App: options})
	if err != nil {
		out.warn("the test was not tried, because its pack cannot be read: " + err.Error())
		return test.Write(path, out.redactor)
	}
	defer suite.Close()
	if err := suite.Save(test, path); err != nil {
		return err
	}
	switch result := suite.Run(ctx, path); {
	case !result.Passed:
		out.say("The test does not pass under today's pack:\n%s", result.Explain())
	case options.MCPConfig != "":
		out.say("The run had more servers than its pack. To replay it:\n  troupe test %s --mcp-config %s",
			shellQuote(path), shellQuote(options.MCPConfig))
	case options.NoPack:
		out.say("The run had no pack. To replay it, use one with an agent named %s.", test.Agent)
	}
	return nil
}
