package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/eval"
	"github.com/troupe/troupe/internal/front/cli/evalreport"
	"github.com/troupe/troupe/internal/replay"
	"github.com/troupe/troupe/internal/text/textfile"
)

type evalFlags struct {
	rowFlags
	models, stations                 []string
	repeat                           int
	minPass                          rateFlag
	only, baseline, out, junit, html string
	allowWrites, freshServers, again bool
}

func evalCommand(out *printer, global *globalFlags, open *opener) *cobra.Command {
	var flags evalFlags
	cmd := &cobra.Command{
		Use: "eval FILE", Short: "Measure an agent on a data set, and compare variants", Args: takes("a FILE of JSON Lines or CSV"),
		Long: `Run an agent on each row of JSON Lines or CSV, and judge the run by the row's expected answer,
or by its expect, which is as in a saved test. Models and tools are live, but for tools that may write.

Exit codes: 0 measured, 1 below --min-pass or cases broke since --baseline, 2 wrong flags, pack or file,
3 out of budget, 5 some runs need a retry, 130 stopped. After the last three, the same command goes on.`,
		Example: `  troupe eval cases.jsonl --out before.json
  troupe eval cases.jsonl --baseline before.json --html report.html
  troupe eval cases.csv --model smart --model local --repeat 5 --min-pass 90%`,
	}
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		e, err := flags.newEvaluation(ctx, cmd, global, open, args[0])
		if err != nil {
			return err
		}
		return runEvaluation(ctx, out, &flags, e)
	})
	flags.addTo(cmd, global, "4, or 1 with --allow-writes")
	global.addEndpointFlags(cmd)
	global.addServerFlag(cmd)
	f := cmd.Flags()
	f.StringArrayVar(&flags.models, "model", nil, "use this `ALIAS` or PROVIDER/MODEL; repeat it to compare")
	f.StringArrayVar(&flags.stations, "station", nil, "lay env/`NAME`.yaml over the pack, or none for \"\"; repeat it to compare")
	f.IntVar(&flags.repeat, "repeat", 1, "run each case `N` times")
	f.StringVar(&flags.only, "only", "", "run only the cases whose id matches this `REGEXP`")
	f.BoolVar(&flags.allowWrites, "allow-writes", false, "also call the tools that may write")
	f.BoolVar(&flags.freshServers, "fresh-servers", false, "start the servers anew for each run")
	f.BoolVar(&flags.again, "again", false, "start over, though this command was stopped before")
	f.Var(&flags.minPass, "min-pass", "exit 1 if a variant's pass rate is below this, such as 90%")
	f.StringVar(&flags.baseline, "baseline", "", "list what broke and what was mended since the result in `FILE`")
	f.StringVarP(&flags.out, "out", "o", "", "keep the result as JSON in `FILE`")
	f.StringVar(&flags.junit, "junit", "", "write the result as JUnit XML to `FILE`")
	f.StringVar(&flags.html, "html", "", "write the result as a page to `FILE`")
	return cmd
}

// rateFlag takes 0.9 or 90%.
type rateFlag float64

func (r *rateFlag) Set(value string) error {
	number, percent := strings.CutSuffix(value, "%")
	rate, err := strconv.ParseFloat(number, 64)
	if percent {
		rate /= 100
	}
	if err != nil || !(rate >= 0 && rate <= 1) {
		return errors.New("write a rate such as 90% or 0.9")
	}
	*r = rateFlag(rate)
	return nil
}

func (r *rateFlag) String() string { return "" }
func (r *rateFlag) Type() string   { return "RATE" }

func (f *evalFlags) newEvaluation(
	ctx context.Context, cmd *cobra.Command, global *globalFlags, open *opener, path string,
) (*eval.Evaluation, error) {
	only, err := regexp.Compile(f.only)
	switch {
	case err != nil:
		return nil, usage("--only: %v", err)
	case f.repeat < 1 || f.repeat > maxRepeat:
		return nil, usage("--repeat is from 1 to %d", maxRepeat)
	}
	file, inputs, err := f.open(cmd, open, path, eval.Columns...)
	if err != nil {
		return nil, err
	}
	// The result may replace its baseline, which has been read by then. A page may not.
	if err := cmp.Or(checkOutputs(path, f.out, f.junit, f.html), checkOutputs(f.baseline, f.junit, f.html)); err != nil {
		return nil, err
	}
	variants, err := f.openVariants(ctx, global, open)
	return &eval.Evaluation{
		File: file, Inputs: inputs, Request: f.request, Variants: variants,
		Repeat: f.repeat, Only: only, FreshServers: f.freshServers, Again: f.again,
		Flags: append(f.identity(global), f.only,
			fmt.Sprint(f.allowWrites, f.freshServers, f.request.AutoApprove, f.request.Limits, f.request.Labels)),
	}, err
}

// openVariants returns each model on each station.
func (f *evalFlags) openVariants(ctx context.Context, global *globalFlags, open *opener) (variants []*eval.Variant, err error) {
	stations, models := f.stations, f.models
	if stations == nil {
		stations = []string{global.options.Station}
	}
	if models == nil {
		models = []string{""}
	}
	for _, station := range stations {
		for _, model := range models {
			name := cmp.Or(strings.TrimSpace(station+" "+model), "default")
			if slices.ContainsFunc(variants, func(v *eval.Variant) bool { return v.Name == name }) {
				return nil, usage("two variants are named %s: to run one several times, use --repeat", name)
			}
			options := global.options
			options.Station, options.Model = station, model
			options.Evaluation, options.NoWrites = true, !f.allowWrites
			a, err := open.app(ctx, options)
			if err != nil {
				return nil, err
			}
			variants = append(variants, eval.NewVariant(name, a))
		}
	}
	return variants, nil
}

func runEvaluation(ctx context.Context, out *printer, flags *evalFlags, e *eval.Evaluation) (err error) {
	options, stop := (&progress{printer: out}).options(ctx, &flags.rowFlags)
	defer stop()
	e.Options = options
	if err := e.Load(ctx); err != nil {
		return err
	}
	out.noteLayout(e.File, e.Layout)
	var baseline *eval.Report
	if flags.baseline != "" {
		baseline, err = eval.ReadReport(flags.baseline)
		if err == nil {
			err = e.CheckBaseline(baseline)
		}
		if err != nil {
			return err
		}
	}

	report, err := e.Run(ctx)
	stop()
	if incomplete, ok := errors.AsType[*eval.IncompleteError](err); ok {
		out.say("%v\nThe same command tries them again.", incomplete)
		return exitRetry
	}
	if err != nil {
		return out.explainStop(err)
	}
	report.Compare(baseline)
	if out.json {
		err = out.printJSON(report)
	} else {
		evalreport.Print(out.stdout, report)
	}
	if err := errors.Join(err, flags.writeReports(report, baseline)); err != nil {
		return err
	}
	return flags.gate(out, report)
}

func (f *evalFlags) writeReports(report, baseline *eval.Report) error {
	var failures []error
	if f.out != "" {
		failures = append(failures, textfile.Replace(f.out, func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetEscapeHTML(false)
			encoder.SetIndent("", "  ")
			return encoder.Encode(report)
		}))
	}
	if f.junit != "" {
		failures = append(failures, replay.WriteJUnit(f.junit, report.AsTests()))
	}
	if f.html != "" {
		page := func(w io.Writer) error { return evalreport.WritePage(w, report, baseline) }
		failures = append(failures, textfile.Replace(f.html, page))
	}
	return errors.Join(failures...)
}

// gate returns the exit code for a result, and says why it is not zero.
func (f *evalFlags) gate(out *printer, report *eval.Report) (err error) {
	const rounding = 1e-9
	for _, v := range report.Variants {
		if least := float64(f.minPass); v.PassRate < least-rounding {
			out.say("Failed: %s passed %d of %d, which is below --min-pass %.4g%%.", v.Name, v.Passed, v.Runs, 100*least)
			err = exitFailed
		}
	}
	for _, c := range report.Comparisons {
		if c.Baseline && c.BeyondNoise {
			out.say("Failed: %d of the baseline's cases broke under %s.", len(c.Broke), c.Variant)
			err = exitFailed
		}
	}
	return err
}
