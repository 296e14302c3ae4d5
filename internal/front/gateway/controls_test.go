package gateway_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/models/provider/wiretest"
	"github.com/troupe/troupe/model"
)

var callsTwice = wiretest.Answer{Thinking: "Hm.", Calls: []wiretest.Call{{ID: "1", Name: "b", Arguments: "{}"}, {ID: "2", Name: "b", Arguments: "{}"}}}

// served returns a model behind a real wire format, and its server.
func served(t *testing.T, format wiretest.Format, name string, answer wiretest.Answer) (model.Model, *wiretest.Server) {
	s := wiretest.NewServer(t, format, wiretest.InOrder(answer))
	config := s.Config()
	config.Model, config.ReasoningEffort = name, "low"
	return must(provider.New(config)), s
}

// forcing offers the tools a and b, and forces a call of b.
func forcing() params {
	p := chat("smart")
	for _, name := range []string{"a", "b"} {
		p.Tools = append(p.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: name}))
	}
	p.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "b"})
	return p
}

func TestControlsReachEachProviderUnderItsOwnNames(t *testing.T) {
	for _, c := range []struct {
		format             wiretest.Format
		model, paths, want string
	}{
		{wiretest.Chat, "gpt-4o", "[tools.#.function.name,tool_choice,stop,top_p,seed]", `[["b"],"required",["END","\n"],0.5,2147483654]`},
		{wiretest.Chat, "o3", "[tool_choice,stop]", `["required"]`},
		{wiretest.Responses, "test", "[tools.#.name,tool_choice,stop,top_p]", `[["b"],"required",0.5]`},
		{wiretest.Anthropic, "test", "[tools.#.name,tool_choice,stop_sequences,top_p,thinking]", `[["b"],{"type":"any"},["END"],0.5]`},
		{wiretest.Gemini, "test", "[toolConfig.functionCallingConfig.mode,generationConfig.[stopSequences,topP,seed]]", `["ANY",[["END","\n"],0.5,7]]`},
		{wiretest.Ollama, "test", "[tools.#.function.name,options.[stop,top_p,seed]]", `[["b"],[["END","\n"],0.5,2147483654]]`},
	} {
		m, s := served(t, c.format, c.model, callsTwice)
		r, p := newRig(t, loop.Agent{}, m), forcing()
		p.Stop.OfStringArray, p.TopP, p.Seed = []string{"END", "\n"}, openai.Float(0.5), openai.Int(2147483654)
		if c.format == wiretest.Anthropic || c.format == wiretest.Responses {
			_, err := r.complete(true, p)
			expectError(t, err, 400, "unsupported_parameter", "leave seed out")
			p.Seed = params{}.Seed
		}
		equal(t, len(must(r.complete(true, p)).Choices[0].Message.ToolCalls), 2)
		equal(t, gjson.GetBytes(s.Requests()[0], c.paths).Raw, c.want)

		must(r.complete(false, chat("smart")))
		for _, name := range []string{"tool_choice", "toolConfig", `"stop`, "top_p", "topP", "seed"} {
			equal(t, strings.Contains(string(s.Requests()[1]), name), false)
		}
	}
}

func TestAForcedCallIsMadeOrTheRequestFails(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		chatty, _ := served(t, wiretest.Ollama, "test", wiretest.Answer{Text: "I would rather not."})
		p := forcing()
		p.ToolChoice = openai.ChatCompletionToolChoiceOptionUnionParam{OfAuto: openai.String("required")}
		_, err := newRig(t, loop.Agent{}, chatty).complete(streamed, p)
		expectError(t, err, 400, "unsupported_parameter", "made no call")

		willing, _ := served(t, wiretest.Chat, "test", callsTwice)
		p.ParallelToolCalls = openai.Bool(false)
		got := must(newRig(t, loop.Agent{}, chatty, willing).complete(streamed, p)).Choices[0]
		equal(t, encoded([]any{got.Message.Content, len(got.Message.ToolCalls), got.FinishReason}), `["",1,"tool_calls"]`)
	})
}

func TestAProvidersRefusalOfAControlIsTheClientsFault(t *testing.T) {
	m, s := served(t, wiretest.Anthropic, "test", wiretest.Answer{Status: 400, Body: `{"error":{"message":"top_p is deprecated for this model"}}`})
	r, p := newRig(t, loop.Agent{}, m), chat("smart")
	p.TopP = openai.Float(0.5)
	_, err := r.complete(false, p)
	expectError(t, err, 400, "unsupported_parameter", "top_p is deprecated")
	p.TopP = openai.Float(1)
	_, _ = r.complete(false, p, noRetries)
	equal(t, gjson.GetBytes(s.Requests()[1], "top_p").Exists(), false)
}

func TestAReplyEndsAtAStopTextThatItsModelIgnored(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		for text, want := range map[string]string{
			"one ENEND two":  "one EN",
			"né→ END":        "né",
			"ENDLESS":        "",
			"nearly the EN":  "nearly the EN",
			"a long END way": "a long ",
		} {
			p := chat("smart")
			p.Stop.OfStringArray = []string{"long END way", "END", "→"}
			got := must(newRig(t, loop.Agent{}, speaks("smart", nil, strings.Split(text, "")...)).complete(streamed, p)).Choices[0]
			equal(t, got.Message.Content+"|"+got.FinishReason, want+"|stop")
		}
		answer := callsTwice
		answer.Text = "Wait. More."
		m, _ := served(t, wiretest.Responses, "test", answer)
		p := chat("smart")
		p.Stop.OfString = openai.String(".")
		got := must(newRig(t, loop.Agent{}, m).complete(streamed, p)).Choices[0]
		equal(t, encoded([]any{got.Message.Content, len(got.Message.ToolCalls), got.FinishReason}), `["Wait",0,"stop"]`)
	})
}

func TestControlsThatMakeNoSenseAreRefused(t *testing.T) {
	r := newRig(t, loop.Agent{}, speaks("smart", nil))
	for field, want := range map[string]string{
		`"top_p":2`:                "from 0 to 1",
		`"stop":7`:                 "a string or an array",
		`"tool_choice":"always"`:   "must be none, auto, required",
		`"tool_choice":{}`:         "must be none, auto, required",
		`"tool_choice":"required"`: "tools cannot be empty",
		`"stop":"` + strings.Repeat("x", 257) + `"`: "at most 256 bytes",
		`"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"function":{"name":"c"}}]}}`: `names "c"`,
	} {
		err := r.Post(t.Context(), "chat/completions", json.RawMessage(`{"model":"smart","messages":[{"role":"user"}],`+field+`}`), nil)
		expectError(t, err, 400, "invalid_request", want)
	}
}
