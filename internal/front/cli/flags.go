package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/text/suggest"
)

// globalFlags say which pack and store to use, and what to change in the pack.
type globalFlags struct {
	options     app.Options
	databaseURL string
	// stationTyped says that the station is from --station, and not from the environment.
	stationTyped bool
}

// dataDir returns the data folder that is in force.
func (g *globalFlags) dataDir() string { return cmp.Or(g.options.DataDir, app.DefaultDataDir()) }

func (g *globalFlags) addFlags(root *cobra.Command, json *bool) {
	f := root.PersistentFlags()
	f.StringVarP(&g.options.Path, "pack", "f", "", "the pack's folder or file (default .; TROUPE_PACK)")
	f.StringVar(&g.options.Station, "station", "", "lay env/`NAME`.yaml over the pack (TROUPE_STATION)")
	f.StringVar(&g.options.DataDir, "data-dir", "", "where runs are kept (default $XDG_STATE_HOME/troupe; TROUPE_DATA_DIR)")
	f.StringVar(&g.databaseURL, "database-url", "", "keep runs in Postgres at this `URL` (TROUPE_DATABASE_URL)")
	f.BoolVar(json, "json", false, "print the result as JSON")

	// Read after parsing, and not as defaults, so that --help shows no password.
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		g.stationTyped = cmd.Flags().Changed("station")
		for name, value := range map[string]*string{
			"pack": &g.options.Path, "station": &g.options.Station,
			"data-dir": &g.options.DataDir, "database-url": &g.databaseURL,
		} {
			if !cmd.Flags().Changed(name) {
				*value = os.Getenv("TROUPE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
			}
		}
	}
}

// addModelFlags adds the flags that change which model and servers agents use.
func (g *globalFlags) addModelFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&g.options.Model, "model", "", "use this `ALIAS` or PROVIDER/MODEL for every agent")
	_ = cmd.RegisterFlagCompletionFunc("model", g.completeModels) // fails only for a flag that does not exist
	g.addEndpointFlags(cmd)
	g.addServerFlag(cmd)
}

func (g *globalFlags) addEndpointFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&g.options.Endpoint, "endpoint", "", "send model requests to this base `URL`")
	g.addInsecureFlag(cmd)
}

func (g *globalFlags) addInsecureFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&g.options.AllowInsecureHTTP, "allow-insecure-http", false,
		"allow plain HTTP to a model off this machine")
}

func (g *globalFlags) addServerFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&g.options.MCPConfig, "mcp-config", "", "also offer every tool of the servers in this mcpServers `FILE`")
}

func (g *globalFlags) addAgentFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVarP(name, "agent", "a", "", "the agent or team to use, by `NAME`")
	_ = cmd.RegisterFlagCompletionFunc("agent", g.completeAgents) // fails only for a flag that does not exist
}

func (g *globalFlags) completeAgents(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if loaded, err := app.Load(g.options); err == nil {
		for _, entry := range loaded.Entries() {
			names = append(names, cobra.CompletionWithDesc(entry.Name, entry.Description))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (g *globalFlags) completeModels(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names := []cobra.Completion{"fixed", "sampling"}
	if loaded, err := app.Load(g.options); err == nil {
		names = slices.AppendSeq(names, maps.Keys(loaded.Pack.Models))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// limitsFlag collects --limit NAME=VALUE.
type limitsFlag struct{ pack.Limits }

func (l *limitsFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(l, "limit", "set a limit, such as turns=20, cost=0.50 or time=10m; may be repeated")
}

func (l *limitsFlag) Set(value string) error { return pack.ParseLimit(&l.Limits, value) }

func (l *limitsFlag) String() string        { return "" }
func (l *limitsFlag) Type() string          { return "NAME=VALUE" }
func (l *limitsFlag) value() journal.Limits { return app.Limits(l.Limits) }

func suggestFlag(cmd *cobra.Command, err error) error {
	if wrong, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.As(err, new(*strconv.NumError)) {
		want := cmp.Or(map[string]string{"bool": "true or false", "float64": "a number"}[wrong.GetFlag().Value.Type()], "a whole number")
		return fmt.Errorf("--%s takes %s, not %q", wrong.GetFlag().Name, want, wrong.GetValue())
	}
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) {
		return err
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	typed := cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName())
	if name, _, _ := strings.Cut(typed, "="); strings.ContainsAny(name, " \n") {
		return errors.New("put -- before an argument that starts with -")
	}
	if nearest, ok := suggest.Nearest(typed, names); ok {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}

// command returns a command line that reaches the same store as this one.
func (g *globalFlags) command(args string) string {
	switch {
	case g.databaseURL != os.Getenv("TROUPE_DATABASE_URL"):
		args += " --database-url URL"
	case g.databaseURL == "" && g.options.DataDir != os.Getenv("TROUPE_DATA_DIR"):
		args += " --data-dir " + shellQuote(g.options.DataDir)
	}
	return "troupe " + args
}
