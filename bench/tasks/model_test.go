//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/internal/tests/trained"
)

// TestTheTrainedModel has only cases that the model gets right by a wide margin, since another
// CPU rounds differently. They share one Ollama, which answers one request at a time.
func TestTheTrainedModel(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a minute or two")
	}
	testenv.NodeModules(t)
	r := &rig{root: testenv.Root(t), dir: t.TempDir(), ollama: trained.Ollama(t), model: trained.Model}
	if err := r.build(t.Context()); err != nil {
		t.Fatal(err)
	}

	tasks := tasksByID(t)
	passes := func(t *testing.T, runtime, id string) {
		res, err := r.try(t.Context(), runtime, tasks[id])
		if err != nil {
			t.Fatal(err)
		}
		if res.Miss != "" {
			t.Errorf("%s\n%s\n%v", res.Miss, res.Trace, res.Output)
		}
	}
	for _, id := range []string{"refund/approved", "files/read", "contract/refund"} {
		t.Run(id, func(t *testing.T) { passes(t, "troupe", id) })
	}
	for peer := range peerScripts {
		t.Run(peer, func(t *testing.T) {
			testenv.Python(t)
			passes(t, peer, "refund/partial")
		})
	}

	t.Run("a thread, and its token counts", func(t *testing.T) {
		if err := r.reset(); err != nil {
			t.Fatal(err)
		}
		say := func(text string) run {
			var trace bytes.Buffer
			last, err := r.troupe(t.Context(), &trace,
				"run", "--model", "ollama/"+r.model, "--agent", "manager", "--thread", "chat", text)
			if err != nil || last.Status != "completed" {
				t.Fatalf("%+v, %v\n%s", last, err, &trace)
			}
			return last
		}
		first := say("My cat is called Biscuit. Say OK.")
		second := say("What is my cat called?")
		if answer, _ := second.Output.(string); !strings.Contains(answer, "Biscuit") {
			t.Errorf("the second answer is %q", answer)
		}

		// The model's published tokenizer makes this many of the instructions and the message, in the template.
		const promptTokens = 41
		if got := first.Usage.InputTokens; got != promptTokens {
			t.Errorf("the first prompt counts as %d tokens, want %d", got, promptTokens)
		}
		if before := first.Usage; before.OutputTokens == 0 || second.Usage.InputTokens <= before.InputTokens+before.OutputTokens {
			t.Errorf("the second prompt does not hold the first run: %+v, then %+v", before, second.Usage)
		}
	})
}

// run is what troupe prints with --json.
type run struct {
	Status string
	Output any
	Usage  struct {
		InputTokens  int `json:"input_tokens"`
		OutputTokens int `json:"output_tokens"`
	}
}

// troupe runs a command that ends with a run's result, whatever the run's status.
func (r *rig) troupe(ctx context.Context, trace io.Writer, args ...string) (run, error) {
	out, err := r.command(ctx, trace, r.path("built", "troupe"), append(args, "--json")...).Output()
	var last run
	if json.Unmarshal(out, &last) != nil || last.Status == "" {
		return last, errors.Join(fmt.Errorf("troupe %s printed no result: %s", args[0], out), err)
	}
	return last, nil
}
