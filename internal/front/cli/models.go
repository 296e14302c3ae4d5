package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/models/catalogue"
	"github.com/troupe/troupe/model"
)

func modelsCommand(out *printer, global *globalFlags) *cobra.Command {
	var retired bool
	cmd := &cobra.Command{
		Use: "models [WORD...]", Short: "List the hosted models that troupe knows, with price and window",
		Long: "List the hosted models whose price and context window troupe knows, or those whose name holds every WORD.\n" +
			"Prices are in US dollars per million tokens. A model that is not listed still works.",
		Example: "  troupe models anthropic sonnet\n  troupe models update",
		Args:    cobra.ArbitraryArgs,
		RunE:    action(func(_ context.Context, words []string) error { return listModels(out, global, words, retired) }),
	}
	cmd.Flags().BoolVar(&retired, "retired", false, "also list the models that are no longer served")
	cmd.AddCommand(modelsUpdate(out, global))
	return cmd
}

func modelsUpdate(out *printer, global *globalFlags) *cobra.Command {
	var sources []string
	cmd := &cobra.Command{
		Use: "update", Short: "Fetch today's models and prices into the data folder", Args: takes(),
		Long: "Fetch today's models and prices into the data folder. No other command fetches them.\n" +
			"By default they come from\n  " +
			strings.Join(catalogue.Sources(), "\n  "),
		RunE: action(func(ctx context.Context, _ []string) error {
			if len(sources) == 0 {
				sources = catalogue.Sources()
			}
			change, err := catalogue.Update(ctx, global.dataDir(), sources)
			if err != nil {
				return err
			}
			if out.json {
				return out.printJSON(change)
			}
			warnOfSkipped(out, change.Skipped)
			return out.print(fmt.Sprintf("Updated %s: %d new, %d changed, %d skipped.",
				change.File, len(change.Added), len(change.Changed), len(change.Skipped)))
		}),
	}
	cmd.Flags().StringArrayVar(&sources, "from", nil,
		"read this `URL` or file instead, in LiteLLM's format or OpenRouter's; repeatable")
	return cmd
}

func warnOfSkipped(out *printer, skipped []catalogue.Skipped) {
	const most = 10
	for _, row := range skipped[:min(len(skipped), most)] {
		out.warn(fmt.Sprintf("skipped %.100q: %s", row.Name, row.Reason))
	}
	if len(skipped) > most {
		out.warn(fmt.Sprintf("skipped %d more, which --json lists", len(skipped)-most))
	}
}

func listModels(out *printer, global *globalFlags, words []string, withRetired bool) error {
	known := catalogue.Open(global.dataDir(), out.warn)
	entries := slices.DeleteFunc(known.All(), func(e catalogue.Entry) bool {
		lacks := func(word string) bool { return !strings.Contains(strings.ToLower(e.Name), strings.ToLower(word)) }
		return slices.ContainsFunc(words, lacks) || e.Retired(time.Now()) && !withRetired
	})
	if out.json {
		listed := make([]listedModel, len(entries))
		for i, e := range entries {
			listed[i] = listedModelOf(e)
		}
		return out.printJSON(listed)
	}

	if len(entries) == 0 {
		out.say("No model that is served has a name with %q. --retired lists the others too.", strings.Join(words, " "))
	} else {
		rows := make([][]string, len(entries))
		for i, e := range entries {
			rows[i] = modelRow(e)
		}
		out.stdout.Table([]string{"MODEL", "WINDOW", "INPUT", "CACHED", "OUTPUT", "NOTES"}, rows)
	}
	out.say("US dollars per million tokens, as of %s. `troupe models update` fetches today's.",
		known.Date().Format(time.DateOnly))
	return nil
}

func modelRow(e catalogue.Entry) []string {
	window, input, cached, output := "?", "?", "?", "?"
	var notes []string
	if e.Window > 0 {
		window = strconv.Itoa(e.Window)
	}
	if e.Price != nil {
		rates := e.Price.At(0)
		input, cached, output = fmt.Sprint(rates.Input), fmt.Sprint(rates.CachedInput), fmt.Sprint(rates.Output)
		for _, tier := range e.Price.Tiers {
			notes = append(notes, fmt.Sprintf("over %d: %v in, %v out", tier.Above, tier.Input, tier.Output))
		}
	}
	if !e.Retires.IsZero() {
		notes = append(notes, "ends "+e.Retires.Format(time.DateOnly))
	}
	return []string{e.Name, window, input, cached, output, strings.Join(notes, "; ")}
}

// listedModel is a model as --json prints it.
type listedModel struct {
	Name          string        `json:"name"`
	ContextWindow int           `json:"context_window,omitempty"`
	Price         *listedRates  `json:"price"`
	Tiers         []listedRates `json:"tiers,omitempty"`
	Retires       string        `json:"retires,omitempty"`
}

// listedRates converts from model.Tier.
type listedRates struct {
	Above       int     `json:"above,omitempty"`
	Input       float64 `json:"input"`
	CachedInput float64 `json:"cached_input"`
	CacheWrite  float64 `json:"cache_write"`
	Output      float64 `json:"output"`
}

func listedModelOf(e catalogue.Entry) listedModel {
	listed := listedModel{Name: e.Name, ContextWindow: e.Window}
	if !e.Retires.IsZero() {
		listed.Retires = e.Retires.Format(time.DateOnly)
	}
	if e.Price != nil {
		listed.Price = ratesAt(e.Price, 0)
		for _, tier := range e.Price.Tiers {
			listed.Tiers = append(listed.Tiers, *ratesAt(e.Price, tier.Above+1))
		}
	}
	return listed
}

func ratesAt(price *model.Price, inputTokens int) *listedRates {
	return new(listedRates(price.At(inputTokens)))
}
