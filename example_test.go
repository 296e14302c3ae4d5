package troupe_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// An agent defined in code, with a Go function as its tool.
func Example() {
	type city struct {
		Name string `json:"name"`
	}
	weather := tool.Func(tool.Spec{Name: "weather", Description: "Today's weather in a city.", ReadOnly: true},
		func(_ context.Context, in city) (string, error) { return "It is sunny in " + in.Name + ".", nil })

	runtime, err := troupe.New(troupe.Options{}, troupe.Agent{
		Instructions: "Answer questions about the weather.",
		Model:        calling{"weather", `{"name": "Lisbon"}`}, // for a real one, see NewModel
		Tools:        weather,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()

	result, err := runtime.Run(context.Background(), troupe.Input{Text: "Do I need an umbrella in Lisbon?"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, result.Output)
	// Output: completed It is sunny in Lisbon.
}

// calling is a model.Model that calls one tool, and then repeats its result.
type calling struct{ tool, arguments string }

func (calling) Info() model.Info { return model.Info{Name: "example"} }

func (c calling) Complete(_ context.Context, req *model.Request) (*model.Reply, error) {
	if last := req.Messages[len(req.Messages)-1]; last.Role == model.ToolResult {
		return &model.Reply{Parts: last.Parts}, nil
	}
	return &model.Reply{Parts: []model.Part{{Type: model.CallPart, Name: c.tool, Arguments: []byte(c.arguments)}}}, nil
}

// A run waits in the store, so the decision may come days later and in another process.
func ExampleRuntime_Decide() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "troupe"))
	defer os.RemoveAll(dir)
	store := must(troupe.OpenSQLite(ctx, dir))
	defer store.Close()

	type refund struct {
		Amount int `json:"amount"`
	}
	support := troupe.Agent{
		Model: calling{"refund", `{"amount": 250}`},
		Tools: tool.Func(tool.Spec{Name: "refund"},
			func(_ context.Context, in refund) (string, error) { return fmt.Sprint("Refunded ", in.Amount), nil }),
		Approve: []troupe.Rule{{Tool: "refund", When: "args.amount > 100", By: "manager"}},
	}

	today := must(troupe.New(troupe.Options{Store: store}, support))
	result := must(today.Run(ctx, troupe.Input{Text: "Refund my order."}))
	today.Close()
	wait := result.Waiting[0]
	fmt.Println(result.Status, "for a", wait.Role, "by a", wait.Cause, string(wait.Arguments))

	tomorrow := must(troupe.New(troupe.Options{Store: store}, support))
	defer tomorrow.Close()
	if err := tomorrow.Decide(ctx, wait.ID, troupe.Decision{Approve: true, By: "ops"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(tomorrow.Resume(ctx, result.ID, troupe.Limits{})).Output)
	// Output:
	// waiting for a manager by a rule {"amount":250}
	// Refunded 250
}

func ExampleLoad() {
	runtime := must(troupe.Load("examples/standalone-vs-hosted", troupe.Options{}))
	defer runtime.Close()
	result := must(runtime.Run(context.Background(), troupe.Input{
		Text:    "What is 6 * 7?",
		OnEvent: func(e troupe.Event) { fmt.Println(e.Seq, e.Type) },
	}))
	fmt.Println(must(runtime.Cancel(context.Background(), result.ID)).Status)
	// Output:
	// 1 run.started
	// 2 tools.offered
	// 3 model.replied
	// 4 wait.opened
	// cancelled
}

func ExampleNewModel() {
	local := must(troupe.NewModel(troupe.ModelConfig{Provider: "ollama", Model: "llama3.2"}))
	fmt.Println(local.Info().Name)
	// Output: ollama/llama3.2
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
