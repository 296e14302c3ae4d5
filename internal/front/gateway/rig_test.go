package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/engine/modelcall"
	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/daemon"
	"github.com/troupe/troupe/internal/front/gateway"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/service/auth"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

const secret = "sk-a-long-secret"

type fake struct {
	name     string
	complete func(context.Context, *model.Request) (*model.Reply, error)
}

func (f fake) Info() model.Info {
	return model.Info{Name: f.name, Price: &model.Price{Input: 1e5, Output: 1e6}}
}

func (f fake) Complete(ctx context.Context, req *model.Request) (*model.Reply, error) {
	return f.complete(ctx, req)
}

// speaks is a model that streams the pieces, and then fails with err if there is one.
func speaks(name string, err error, pieces ...string) fake {
	return fake{name, func(_ context.Context, req *model.Request) (*model.Reply, error) {
		for _, piece := range pieces {
			if req.OnDelta != nil {
				req.OnDelta(model.Delta{Text: piece})
			}
		}
		usage := model.Usage{InputTokens: 10, CachedInputTokens: 4, OutputTokens: 2}
		return &model.Reply{Parts: []model.Part{model.Text(strings.Join(pieces, ""))}, Stop: model.StopEnd, Usage: usage}, err
	}}
}

func scripted(replies ...script.Reply) model.Model {
	return must(script.New(model.Info{Name: "script"}, replies))
}

// rig is the official client, and a server with the given models as the alias "smart" and as the agent "helper".
type rig struct {
	openai.Client
	t      *testing.T
	runner *runner.Runner
	called chan modelcall.Report
}

func newRig(t *testing.T, definition loop.Agent, models ...model.Model) *rig {
	definition.Name, definition.ToolGlobs = "helper", []string{"*"}
	look := tool.Func(tool.Spec{Name: "look"}, func(context.Context, struct{}) (string, error) { return "found", nil })
	agent := must(runner.NewAgent(definition, look, models...))
	runs, redactor := memstore.New(), redact.New(secret)
	r := runner.New(runner.Config{
		Store: runs, Redactor: redactor,
		Agents: func(string) (*runner.Agent, error) { return agent, nil },
	})
	called := make(chan modelcall.Report, 100)
	r.Calls.Observe(func(report modelcall.Report) { called <- report })
	aliases := func(string) ([]model.Model, error) { return models, nil }
	offered := service.Agent{Name: "helper"}
	if definition.Input != nil {
		offered.Input = json.RawMessage(`{}`)
	}
	if definition.Output != nil {
		offered.Output = json.RawMessage(`{}`)
	}
	s := must(daemon.New(daemon.Site{
		Service: service.Config{Runner: r, Store: runs, Agents: []service.Agent{offered}, Models: aliases},
		Tokens:  must(auth.NewTokens([]*pack.User{{Entry: pack.Entry{Name: "ops"}, Token: "key"}}, "", nil)),
		Gateway: gateway.Gateway{Aliases: []string{"smart"}},
	}, daemon.Options{}))
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	served := make(chan error)
	go func() { served <- s.Serve(t.Context(), l) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return &rig{openai.NewClient(option.WithBaseURL(s.URL(l.Addr())+"/v1"), option.WithAPIKey("key")), t, r, called}
}

type (
	params  = openai.ChatCompletionNewParams
	message = openai.ChatCompletionMessageParamUnion
)

func chat(name string, messages ...message) params {
	if messages == nil {
		messages = []message{openai.UserMessage("hi")}
	}
	return params{Model: name, Messages: messages}
}

// complete asks for a completion, and puts a streamed one together as the client does.
func (r *rig) complete(streamed bool, p params, options ...option.RequestOption) (*openai.ChatCompletion, error) {
	if !streamed {
		return r.Chat.Completions.New(r.t.Context(), p, options...)
	}
	p.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := r.Chat.Completions.NewStreaming(r.t.Context(), p, options...)
	defer stream.Close()
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		if !whole.AddChunk(stream.Current()) {
			r.t.Errorf("the client refused the chunk %s", stream.Current().RawJSON())
		}
	}
	return &whole.ChatCompletion, stream.Err()
}

func bothWays(t *testing.T, test func(t *testing.T, streamed bool)) {
	t.Run("whole", func(t *testing.T) { test(t, false) })
	t.Run("streamed", func(t *testing.T) { test(t, true) })
}

func expectError(t *testing.T, err error, status int, code, message string) {
	t.Helper()
	if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != status || e.Code != code || !strings.Contains(e.Message, message) {
		t.Errorf("got %v, want %d %s with %q", err, status, code, message)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

func encoded(v any) string { return string(must(json.Marshal(v))) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
