package gateway_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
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
		`"top_p":2`:                                 "from 0 to 1",
		`"presence_penalty":3`:                      "from -2 to 2",
		`"reasoning_effort":"lots"`:                 "must be none, minimal",
		`"logit_bias":{"yes":1}`:                    "token IDs",
		`"response_format":{"type":"json_schema"}`:  "must be a JSON Schema",
		`"stop":7`:                                  "a string or an array",
		`"tool_choice":"always"`:                    "must be none, auto, required",
		`"tool_choice":{}`:                          "must be none, auto, required",
		`"tool_choice":"required"`:                  "tools cannot be empty",
		`"stop":"` + strings.Repeat("x", 257) + `"`: "at most 256 bytes",
		`"tool_choice":{"type":"allowed_tools","allowed_tools":{"mode":"auto","tools":[{"function":{"name":"c"}}]}}`: `names "c"`,
	} {
		err := r.Post(t.Context(), "chat/completions", json.RawMessage(`{"model":"smart","messages":[{"role":"user"}],`+field+`}`), nil)
		expectError(t, err, 400, "invalid_request", want)
	}
}

// post sends a request with more fields, given as JSON.
func (r *rig) post(name, fields string) error {
	body := `{"model":"` + name + `","messages":[{"role":"user","content":"hi"}],` + fields + `}`
	return r.Post(r.t.Context(), "chat/completions", json.RawMessage(body), nil)
}

func TestEachFieldIsSentOrRefusedByName(t *testing.T) {
	const (
		schema  = `{"type":"object","properties":{"n":{"anyOf":[{"$ref":"#/$defs/n"},{"type":"null"}]}},"$defs":{"n":{"type":"number"}}}`
		strict  = `"response_format":{"type":"json_schema","json_schema":{"name":"n","strict":true,"schema":` + schema + `}}`
		tool    = `"tools":[{"type":"function","function":{"name":"n","strict":true,"parameters":` + schema + `}}]`
		named   = `"name":"n","schema":` + schema + `,"strict":true`
		refused = "400"
	)
	type sent = map[wiretest.Format]string // a piece of the provider's request
	const chat, responses, anthropic, gemini, ollama = wiretest.Chat, wiretest.Responses, wiretest.Anthropic, wiretest.Gemini, wiretest.Ollama
	for field, want := range map[string]sent{
		`"response_format":{"type":"json_object"}`: {
			chat: `"response_format":{"type":"json_object"}`, responses: `"text":{"format":{"type":"json_object"}}`,
			anthropic: refused, gemini: `"responseMimeType":"application/json"`, ollama: `"format":"json"`,
		},
		strict: {
			chat: named, responses: named, anthropic: `"format":{"schema":` + schema,
			gemini: `"responseJsonSchema":` + schema, ollama: `"format":` + schema,
		},
		tool: {
			chat: schema + `,"strict":true`, responses: schema + `,"strict":true`, anthropic: schema + `,"name":"n","strict":true`,
			gemini: `"mode":"VALIDATED"`, ollama: `"name":"n"`,
		},
		`"parallel_tool_calls":false,` + tool: {
			chat: `"parallel_tool_calls":false`, responses: `"parallel_tool_calls":false`, anthropic: `"disable_parallel_tool_use":true`,
		},
		`"frequency_penalty":0.5`: {
			chat: `"frequency_penalty":0.5`, responses: refused, anthropic: refused,
			gemini: `"frequencyPenalty":0.5`, ollama: `"frequency_penalty":0.5`,
		},
		`"presence_penalty":-1`: {
			chat: `"presence_penalty":-1`, responses: refused, anthropic: refused,
			gemini: `"presencePenalty":-1`, ollama: `"presence_penalty":-1`,
		},
		`"reasoning_effort":"high"`: {
			chat: `"reasoning_effort":"high"`, responses: `"effort":"high"`, anthropic: `"effort":"high"`,
			gemini: `"thinkingLevel":"HIGH"`, ollama: `"think":"high"`,
		},
		`"logit_bias":{"7":-100}`: {chat: `"logit_bias":{"7":-100}`, responses: refused, anthropic: refused, gemini: refused, ollama: refused},
		`"verbosity":"low"`:       {chat: `"verbosity":"low"`, responses: `"text":{"verbosity":"low"}`, anthropic: refused, gemini: refused, ollama: refused},
		`"top_k":5`:               {chat: refused, responses: refused, anthropic: `"top_k":5`, gemini: `"topK":5`, ollama: `"top_k":5`},
		`"temperature":0.5`:       {chat: `"temperature":0.5`, anthropic: refused}, // the alias thinks
		strict + `,` + tool:       {chat: named, ollama: refused},
	} {
		for format, piece := range want {
			m, s := served(t, format, "test", wiretest.Answer{Text: `{"n":1}`})
			err := newRig(t, loop.Agent{}, m).post("smart", field)
			if piece == refused {
				expectError(t, err, 400, "unsupported_parameter", strings.Split(field, `"`)[1])
				equal(t, len(s.Requests()), 0)
				continue
			}
			equal(t, err, nil)
			contains(t, string(s.Requests()[0]), piece)
		}
	}
}

func TestNoFieldIsDroppedUnlessItAsksForNothing(t *testing.T) {
	r := newRig(t, loop.Agent{}, speaks("smart", nil, "Hello."))
	for field, want := range map[string]string{
		`"logprobs":true`:            "logprobs cannot be had",
		`"n":2`:                      "n may be at most 1",
		`"modalities":["audio"]`:     `"modalities"`,
		`"web_search_options":{}`:    `"web_search_options"`,
		`"service_tier":"flex"`:      `"service_tier"`,
		`"repetition_penalty":1.125`: `"repetition_penalty"`,
		`"temprature":0`:             `did you mean "temperature"`,
	} {
		expectError(t, r.post("smart", field), 400, "unsupported_parameter", want)
	}
	equal(t, r.post("smart", `"logprobs":false,"n":1,"modalities":["text"],"service_tier":"auto","audio":null,"user":"a"`), nil)

	equal(t, r.post("agent/helper", `"chat_id":"a"`), nil)
	expectError(t, r.post("agent/helper", `"response_format":{"type":"json_object"}`), 400, "unsupported_parameter", "no output contract")
}

func TestAFieldThatOnlyTheChatAPIHasPicksThatAPI(t *testing.T) {
	s := wiretest.NewServer(t, wiretest.Chat, wiretest.InOrder(wiretest.Answer{Text: "Hello."}))
	config := s.Config()
	config.API, config.Model = "", "gpt-6-sol" // by default it speaks Responses
	equal(t, newRig(t, loop.Agent{}, must(provider.New(config))).post("smart", `"seed":7`), nil)
	contains(t, string(s.Requests()[0]), `"seed":7`)
}
