package troupe_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/tool"
)

// whoami is a tool that answers with the name of the run's user.
type whoami struct{}

func (whoami) List(context.Context) ([]tool.Spec, error) {
	return []tool.Spec{{Name: "whoami", ReadOnly: true}}, nil
}

func (whoami) Call(_ context.Context, call *tool.Call) (*tool.Result, error) {
	return tool.Text("You are " + call.User.Name + "."), nil
}

// A service queues a run for its user and goes on. A worker takes the run, and takes it again once it is decided.
func ExampleRuntime_Start() {
	ctx := context.Background()
	runtime := must(troupe.New(troupe.Options{}, troupe.Agent{
		Model:   calling{"whoami", `{}`},
		Tools:   whoami{},
		Approve: []troupe.Rule{{Tool: "whoami", When: `user.name == "customer-1"`, By: "manager"}},
	}))
	defer runtime.Close()
	go runtime.Work(ctx)

	id := must(runtime.Start(ctx, troupe.Input{Text: "Who am I?", User: troupe.User{Name: "customer-1"}}))
	result := must(runtime.Await(ctx, id))
	fmt.Println(result.Status)

	if err := runtime.Decide(ctx, result.Waiting[0].ID, troupe.Decision{Approve: true, By: "ops"}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(must(runtime.Await(ctx, id)).Output)
	// Output:
	// waiting
	// You are customer-1.
}

// An agent of a pack gets the program's tools that it names, under the pack's rules.
func ExampleLoad_tools() {
	dir := must(os.MkdirTemp("", "pack"))
	defer os.RemoveAll(dir)
	err := os.WriteFile(filepath.Join(dir, "troupe.yaml"), []byte(`version: 1
name: desk
models:
  demo: {provider: script, replies: [{call: {tool: whoami}}, "{{ last }}"]}
agents:
  allowed: {tools: [whoami]}
  guarded: {tools: [whoami], approve: [whoami]}
  without: {instructions: Help.}
`), 0o600)
	if err != nil {
		log.Fatal(err)
	}
	runtime := must(troupe.Load(dir, troupe.Options{Tools: whoami{}, Warn: func(warning string) { fmt.Println(warning) }}))
	defer runtime.Close()

	for _, agent := range []string{"allowed", "guarded", "without"} {
		result := must(runtime.Run(context.Background(), troupe.Input{Agent: agent, Text: "Who am I?", User: troupe.User{Name: "customer-1"}}))
		fmt.Println(agent, result.Status, result.Output == "You are customer-1.")
	}
	// Output:
	// allowed completed true
	// guarded waiting false
	// without completed false
}
