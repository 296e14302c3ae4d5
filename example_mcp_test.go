package troupe_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"github.com/troupe/troupe"
)

// An agent that holds no key is offered over MCP, and Connect finds it there.
func ExampleRuntime_Host() {
	borrowed := must(troupe.NewModel(troupe.ModelConfig{Provider: "sampling"}))
	expert := must(troupe.New(troupe.Options{}, troupe.Agent{Name: "expert", Model: borrowed}))
	defer expert.Close()
	host := must(expert.Host())
	server := httptest.NewServer(host.Handler(nil))
	defer server.Close()
	defer host.Close()

	tools := troupe.Connect(troupe.Server{Name: "remote", URL: server.URL})
	defer tools.Close()
	for _, spec := range must(tools.List(context.Background())) {
		fmt.Println(spec.Name)
	}
	// Output:
	// remote__expert
	// remote__run_status
}
