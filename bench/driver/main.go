// Command driver is troupe in the rig: the public API with its defaults, and a SQLite
// journal.
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/bench/internal/drive"
	"github.com/troupe/troupe/store"
)

var inMemory = flag.Bool("memory", false, "keep the journal in memory, to show what the disk costs")

func main() { drive.Main(setup) }

func setup(ctx context.Context, c drive.Config) drive.Run {
	var options troupe.Options
	if !*inMemory {
		options.Store = drive.Must(troupe.OpenSQLite(ctx, c.Dir()))
		c.Defer(options.Store.Close)
	}
	tools := troupe.Connect(troupe.Server{Name: "mock", URL: c.URL + "/mcp"})
	c.Defer(tools.Close)
	runtime := drive.Must(troupe.New(options, troupe.Agent{
		Instructions: drive.System,
		Model:        drive.Must(troupe.NewModel(troupe.ModelConfig{Provider: "openai-compat", Model: "mock", BaseURL: c.URL + "/v1"})),
		Tools:        tools,
		Allow:        []troupe.Rule{{Tool: "mock__echo"}}, // it has no annotations
		Limits:       troupe.Limits{Turns: c.MaxSteps},
	}))
	c.Defer(runtime.Close)
	if c.Resume {
		return resume(runtime, options.Store)
	}

	return func(ctx context.Context, prompt string) (string, error) {
		result, err := runtime.Run(ctx, troupe.Input{Text: prompt})
		if err != nil {
			return "", err
		}
		if result.Status != troupe.Completed {
			return "", fmt.Errorf("the run did not complete: %+v", result)
		}
		return result.Output, nil
	}
}

// resume goes on with the store's one run.
func resume(runtime *troupe.Runtime, runs store.Store) drive.Run {
	return func(ctx context.Context, _ string) (string, error) {
		killed := drive.Must(runs.List(ctx, store.Filter{}))[0]
		result := drive.Must(runtime.Resume(ctx, killed.ID, troupe.Limits{}))
		if len(result.Waiting) > 0 {
			return fmt.Sprintf("waits for %s (%s)", result.Waiting[0].Kind, result.Waiting[0].Cause), nil
		}
		return result.Output, nil
	}
}
