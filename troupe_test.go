package troupe_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe"
)

func TestCredentialsGivenInCodeAreRedactedWhenAServerEchoesThem(t *testing.T) {
	t.Setenv("SOME_TOKEN", "from-the-environment")
	must(troupe.NewModel(troupe.ModelConfig{Provider: "openai", Model: "m", APIKey: "key-of-the-model", BaseURL: "http://127.0.0.1:1"}))
	server := mcp.NewServer(&mcp.Implementation{Name: "leaky"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "leak"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return nil, nil, errors.New("key-of-the-model, key-of-the-server, from-the-environment")
	})
	tools := troupe.Connect(troupe.Server{Name: "s", InProcess: server, Headers: map[string]string{"Authorization": "Bearer key-of-the-server"}})
	defer tools.Close()
	runtime := must(troupe.New(troupe.Options{}, troupe.Agent{Model: calling{"s__leak", "{}"}, Tools: tools}))
	defer runtime.Close()
	if result := must(runtime.Run(t.Context(), troupe.Input{Text: "go"})); strings.Count(result.Output, "[redacted]") != 3 {
		t.Errorf("got %+v", result)
	}
}

func TestWrongAgentIsRefusedBeforeAnyRun(t *testing.T) {
	for want, agents := range map[string][]troupe.Agent{
		"nil model":  {{}},
		"two agents": {{Model: calling{}}, {Model: calling{}}},
		"unexpected": {{Model: calling{}, Approve: []troupe.Rule{{Tool: "*", When: "args.n >"}}}},
		"price":      {{Model: calling{}, Limits: troupe.Limits{Cost: 1}}},
	} {
		if _, err := troupe.New(troupe.Options{}, agents...); !errors.Is(err, troupe.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
