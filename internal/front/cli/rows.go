package cli

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/pack/rows"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/text/textfile"
)

// rowFlags are those that batch and eval share.
type rowFlags struct {
	request   service.Request
	limits    limitsFlag
	template  string
	header    int
	separator string
	parallel  int
	budget    float64
}

func (f *rowFlags) addTo(cmd *cobra.Command, global *globalFlags, parallelDefault string) {
	global.addAgentFlag(cmd, &f.request.Agent)
	f.limits.addTo(cmd)
	addYesFlag(cmd, &f.request.AutoApprove)
	addUntrustedFlag(cmd, &f.request.Labels.Untrusted)
	flags := cmd.Flags()
	flags.StringVar(&f.template, "input", "", "build each input from a `TEMPLATE`, with {{ column }} for a cell")
	flags.IntVar(&f.header, "header", 0, "the `LINE` of a table's header, if that is not plain")
	flags.StringVar(&f.separator, "separator", "", "the `CHARACTER` between a table's cells, or tab, if that is not plain")
	flags.IntVar(&f.parallel, "parallel", 0, "work on `N` rows at once (default "+parallelDefault+")")
	flags.Float64Var(&f.budget, "budget", 0, "spend at most this many US `DOLLARS` on all rows together")
}

// open checks the flags, and opens the file. Columns are names, besides the input's, that mark its header.
func (f *rowFlags) open(cmd *cobra.Command, open *opener, path string, columns ...string) (*rows.File, *rows.Inputs, error) {
	separator := []rune(strings.NewReplacer("tab", "\t", `\t`, "\t").Replace(f.separator))
	switch {
	case cmd.Flags().Changed("budget") && !(f.budget > 0 && f.budget < 1e9):
		return nil, nil, usage("--budget is an amount in US dollars, above zero")
	case f.header < 0:
		return nil, nil, usage("--header is the number of a line")
	case len(separator) > 1 || strings.ContainsAny(f.separator, "\"\r\n\uFFFD"):
		return nil, nil, usage("--separator is one character, such as ';', or the word tab")
	}
	inputs, err := rows.NewInputs(f.template)
	if err != nil {
		return nil, nil, usage("--input: %v", err)
	}
	options := rows.Options{Columns: append(inputs.Columns(), columns...), Header: f.header}
	if len(separator) == 1 {
		options.Separator = separator[0]
	}
	file, err := rows.Open(path, options)
	if err != nil {
		return nil, nil, err
	}
	open.atClose(file.Close)
	f.request.Limits = f.limits.value()
	return file, inputs, nil
}

func (p *printer) noteLayout(file *rows.File, layout rows.Layout) {
	if layout.Skipped > 0 {
		p.say("%s: left out %s above the header.", file.Name, trace.Count(layout.Skipped, "line"))
	}
}

// identity returns the flags that change what a row's run is.
func (f *rowFlags) identity(global *globalFlags) []string {
	o := global.options
	return []string{f.template, strconv.Itoa(f.header), f.separator, o.Endpoint, o.MCPConfig}
}

// checkOutputs refuses, before anything is spent, a file that cannot be written or that another flag names too.
func checkOutputs(input string, outputs ...string) error {
	taken := []string{input}
	for _, path := range outputs {
		if path == "" {
			continue
		}
		for _, other := range taken {
			if sameFile(path, other) {
				return usage("%s is named twice, so one use of it would replace the other: pick another name", path)
			}
		}
		if err := textfile.CheckWritable(path); err != nil {
			return usage("%v", err)
		}
		taken = append(taken, path)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
