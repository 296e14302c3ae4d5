package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/tool"
)

// BenchmarkGrowth stops a run of the rig's mock at its limit of turns, and then times resuming
// it from the store for one turn more. Run it with -benchtime 20x.
func BenchmarkGrowth(b *testing.B) {
	u := newUser(b)
	url := u.startCommand(u.command(program(b, "./bench/mock"))).prints(`(http://\S+)\n`)
	for _, size := range []struct{ turns, tools int }{{100, 10}, {1000, 10}, {100, 100}} {
		b.Run(fmt.Sprintf("turns=%d/tools=%d", size.turns, size.tools), func(b *testing.B) {
			dir, agent := b.TempDir(), mockAgent(b, url, size.tools)
			limits := troupe.Limits{Turns: size.turns}

			runtime, stop := openRuntime(b, dir, agent)
			run := must(runtime.Run(b.Context(), troupe.Input{Text: "turns=1000000", Limits: limits}))(b)
			stop()
			stored := must(os.Stat(filepath.Join(dir, "troupe.db")))(b).Size()

			runtime, stop = openRuntime(b, dir, agent)
			defer stop()
			for b.Loop() {
				limits.Turns++
				if run = must(runtime.Resume(b.Context(), run.ID, limits))(b); run.Turns != limits.Turns {
					b.Fatalf("want %d turns: %+v", limits.Turns, run)
				}
			}
			b.ReportMetric(float64(stored)/1024, "store-KB")
		})
	}
}

// mockAgent has ten of the mock's tools, and as many more as make up the number.
func mockAgent(b *testing.B, url string, tools int) troupe.Agent {
	servers := troupe.Connect(troupe.Server{URL: url + "/mcp"})
	b.Cleanup(func() { servers.Close() })
	sets := []tool.Set{firstTen{servers}}
	for i := range tools - 10 {
		sets = append(sets, tool.Func(tool.Spec{Name: fmt.Sprint("spare_", i), Description: "Is offered to the model, and never called."},
			func(context.Context, struct{ Path, Query string }) (string, error) { return "", nil }))
	}
	return troupe.Agent{
		Model: must(troupe.NewModel(troupe.ModelConfig{Provider: "openai-compat", Model: "mock", BaseURL: url + "/v1"}))(b),
		Tools: tool.Join(sets...),
	}
}

// firstTen keeps the half of the mock's tools that has echo.
type firstTen struct{ tool.Set }

func (l firstTen) List(ctx context.Context) ([]tool.Spec, error) {
	specs, err := l.Set.List(ctx)
	return specs[:min(len(specs), 10)], err
}

func openRuntime(b *testing.B, dir string, agent troupe.Agent) (_ *troupe.Runtime, stop func()) {
	store := must(troupe.OpenSQLite(b.Context(), dir))(b)
	runtime := must(troupe.New(troupe.Options{Store: store}, agent))(b)
	return runtime, func() {
		runtime.Close()
		store.Close()
	}
}
