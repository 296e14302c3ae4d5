package provider_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

var thinksAndCalls = answer{Thinking: "Private.", Calls: []call{{ID: "a", Name: "read", Arguments: "{}"}}}

func TestThinkingGoesBackToItsOwnModelAndNoOther(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		s, m := v.serve(t, thinksAndCalls)
		var stored model.Reply // as after a restart
		if err := json.Unmarshal(wire.Marshal(complete(t, m, ask("Go."))), &stored); err != nil {
			t.Fatal(err)
		}
		mark := wiretest.Signature
		if v.format == wiretest.Chat || v.format == wiretest.Ollama {
			mark = "Private."
		}
		own, foreign := ask("Go."), ask("Go.")
		extend(own, m.Info().Name, &stored)
		complete(t, m, own)
		contains(t, lastRequest(s).Raw, mark)
		extend(foreign, "another", &stored)
		complete(t, m, foreign)
		lacks(t, lastRequest(s).Raw, mark, "Private.")
	})
}

func TestProvidersOwnDataIsEchoedUnchanged(t *testing.T) {
	const opens = `"tool_calls":[{"id":"a","function":{"name":"read"}`
	for _, c := range []struct {
		format           wiretest.Format
		body, path, want string
	}{
		{wiretest.Chat, events(delta(opens+`,"extra_content":{"google":{"thought_signature":"s"}}}]`), finish("stop")),
			"messages.2.tool_calls.0.extra_content", `{"google":{"thought_signature":"s"}}`},
		{wiretest.Chat, events(
			delta(`"reasoning":"a","reasoning_details":[{"type":"reasoning.text","index":0,"text":"a"}]`),
			delta(`"reasoning":"b","reasoning_details":[{"type":"reasoning.text","index":0,"text":"b","signature":"s"},{"type":"reasoning.encrypted","data":"d"}]`),
			delta(opens+`}]`), finish("stop")),
			"messages.2.reasoning_details", `[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"},{"data":"d","type":"reasoning.encrypted"}]`},
		{wiretest.Chat, events(delta(`"reasoning_content":"a"`), delta(`"content":"Hi"`), finish("stop")), "messages.2.reasoning_content", `"a"`},
		{wiretest.Gemini, events(`{"candidates":[{"content":{"parts":[{"text":"Hi"},{"text":"","thoughtSignature":"s"}]},"finishReason":"STOP"}]}`),
			"contents.1.parts", `[{"text":"Hi","thoughtSignature":"s"}]`},
		{wiretest.Anthropic, `{"type":"message","content":[{"type":"thinking","thinking":"","signature":"s"},{"type":"redacted_thinking","data":"d"},{"type":"tool_use","id":"a","name":"read"}]}`,
			"messages.1.content", `[{"type":"thinking","thinking":"","signature":"s"},{"type":"redacted_thinking","data":"d"},{"type":"tool_use","id":"a","name":"read","input":{}}]`},
		{wiretest.Responses, `{"output":[{"type":"message","phase":"commentary","content":[{"text":"Hi"}]}]}`, "input.1.phase", `"commentary"`},
	} {
		s, m := serve(t, c.format, answer{Body: c.body})
		req := ask("Go.")
		extend(req, m.Info().Name, complete(t, m, req))
		complete(t, m, req)
		equal(t, lastRequest(s).Get(c.path).Raw, c.want)
	}
}

func TestThinkingFromBeforeAChangeOfAPIIsLeftOut(t *testing.T) {
	for before, after := range map[wiretest.Format]wiretest.Format{wiretest.Chat: wiretest.Responses, wiretest.Responses: wiretest.Chat} {
		_, first := serve(t, before, thinksAndCalls)
		s, second := serve(t, after, answer{})
		req := ask("Go.")
		extend(req, second.Info().Name, complete(t, first, req))
		complete(t, second, req)
		lacks(t, lastRequest(s).Raw, "reasoning_content", wiretest.Signature)
	}
}

func TestOddArgumentsGoBackAsAnObjectDigitForDigit(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		s, m := v.serve(t, answer{Calls: []call{
			{ID: "a", Name: "read", Arguments: `"{\"id\":9007199254740993}"`}, {ID: "b", Name: "read"}, {ID: "c", Name: "read", Arguments: `{"path":"cut`},
		}})
		req := ask("Go.")
		extend(req, m.Info().Name, complete(t, m, req))
		complete(t, m, req)
		contains(t, lastRequest(s).Raw, ":9007199254740993}")
		lacks(t, lastRequest(s).Raw, "cut")
	})
}

func TestEachFamilyGetsAnotherModelsCallsAsItNeedsThem(t *testing.T) {
	const id = "functions.read:0"
	for _, c := range []struct {
		service          service
		name, path, want string
	}{
		{compatible, "kimi-k2", "messages.3.tool_call_id", `"` + id + `"`},
		{compatible, "Devstral-small", "messages.3.tool_call_id", `"` + wire.Digest(id, 9) + `"`},
		{openRouter, "anthropic/claude-opus-5", "messages.3.tool_call_id", `"call_` + wire.Digest(id, 24) + `"`},
		{compatible, "gemini-3.5-flash", "messages.2.tool_calls.0.extra_content.google.thought_signature", `"skip_thought_signature_validator"`},
		{compatible, "deepseek-flash", "messages.2.reasoning_content", `""`},
		{compatible, "deepseek-ai/DeepSeek-V3", "messages.2.reasoning_content", ""},
	} {
		s, config := c.service.start(t, answer{Calls: []call{{ID: id, Name: "read"}}})
		config.Model = c.name
		m, req := open(t, config), ask("Go.")
		extend(req, "another", complete(t, m, req))
		complete(t, m, req)
		equal(t, c.name+lastRequest(s).Get(c.path).Raw, c.name+c.want)
	}
}

func TestGeminisOwnCallThatLostItsSignatureIsStillSendable(t *testing.T) {
	s, m := service{format: wiretest.Gemini}.serve(t, answer{Calls: []call{{ID: "a", Name: "read"}}})
	req := ask("Go.")
	reply := complete(t, m, req)
	reply.Parts[0].Opaque = nil // as after a proxy, or a Model that wraps this one
	extend(req, m.Info().Name, reply)
	complete(t, m, req)
	equal(t, lastRequest(s).Get("contents.1.parts.0.thoughtSignature").Str, "skip_thought_signature_validator")
}

func TestSettingsAreSpelledAsEachServiceAndModelTakesThem(t *testing.T) {
	const thinking = "generationConfig.thinkingConfig"
	gemini, anthropic := service{format: wiretest.Gemini}, service{format: wiretest.Anthropic}
	type settings = provider.Config
	for _, c := range []struct {
		service    service
		settings   settings
		path, want string
	}{
		{service{format: wiretest.Chat}, settings{Model: "o3", MaxTokens: 7}, "max_completion_tokens", "7"},
		{datedAzure, settings{Model: "o3", MaxTokens: 7}, "max_completion_tokens", "7"},
		{compatible, settings{Model: "m", MaxTokens: 7}, "max_tokens", "7"},
		{openRouter, settings{Model: "m", MaxTokens: 7, ReasoningEffort: "low"}, "[max_tokens,reasoning]", `[7,{"effort":"low"}]`},
		{openRouter, settings{Model: "anthropic/claude-opus-5"}, "cache_control.type", `"ephemeral"`},
		{service{format: wiretest.Ollama}, settings{Model: "m"}, "[options.num_ctx,truncate]", "[16384,false]"},
		{anthropic, settings{Model: "claude-opus-5"}, "max_tokens", "64000"},
		{anthropic, settings{Model: "claude-haiku-4-5"}, "[max_tokens,thinking]", "[16384]"},
		{anthropic, settings{Model: "claude-opus-4-8"}, "thinking", ""},
		{anthropic, settings{Model: "claude-sonnet-5-5"}, "[thinking,output_config.effort]", `[{"display":"summarized","type":"adaptive"}]`},
		{anthropic, settings{Model: "claude-opus-4-7", ReasoningEffort: "max"}, "thinking.display", `"summarized"`},
		{anthropic, settings{Model: "claude-sonnet-5", ReasoningEffort: "none"}, "thinking", `{"type":"disabled"}`},
		{service{format: wiretest.Ollama}, settings{Model: "m", ReasoningEffort: "minimal"}, "think", `"low"`},
		{service{format: wiretest.Ollama}, settings{Model: "m", ReasoningEffort: "xhigh"}, "think", `"high"`},
		{anthropic, settings{Model: "claude-3-5-haiku-latest"}, "max_tokens", "4096"},
		{anthropic, settings{Model: "local", ContextWindow: 8000}, "max_tokens", "2000"},
		{gemini, settings{Model: "gemini-2.5-flash", ReasoningEffort: "none"}, thinking, `{"thinkingBudget":0}`},
		{gemini, settings{Model: "gemini-2.5-pro", ReasoningEffort: "none"}, thinking, `{"thinkingBudget":128}`},
		{gemini, settings{Model: "gemini-2.5-pro", ReasoningEffort: "low"}, thinking, `{"includeThoughts":true,"thinkingBudget":1024}`},
		{gemini, settings{Model: "gemini-3.7-flash", ReasoningEffort: "none"}, thinking, `{"thinkingLevel":"LOW"}`},
		{gemini, settings{Model: "gemini-flash-latest", ReasoningEffort: "high"}, thinking, `{"includeThoughts":true,"thinkingLevel":"HIGH"}`},
		{gemini, settings{Model: "gemini-2.5-flash"}, "generationConfig.responseMimeType", ""},
		{gemini, settings{Model: "gemini-3.5-flash"}, "generationConfig.responseMimeType", `"application/json"`},
	} {
		s, base := c.service.start(t, answer{})
		c.settings.Provider, c.settings.APIVersion, c.settings.BaseURL, c.settings.APIKey = base.Provider, base.APIVersion, base.BaseURL, base.APIKey
		req := ask("Go.")
		req.Output = readTool.Input
		complete(t, open(t, c.settings), req)
		equal(t, c.settings.Model+lastRequest(s).Get(c.path).Raw, c.settings.Model+c.want)
	}
}

// The server checks each request's rules; the test adds that what was kept from
// earlier turns gives the same bytes as encoding afresh.
func TestAnyHistoryIsSendableAndEncodesAsIfAfresh(t *testing.T) {
	texts := []string{"", " \n", "plain", "a\x00b\x1b\"\\\u2028é", "bad \xff\xc3", `}]}`}
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, answer{Text: "Yes."})
		random, req := rand.New(rand.NewPCG(1, 2)), ask("Go.")
		text := func() string { return texts[random.IntN(len(texts))] }
		content := func() []model.Part {
			parts := []model.Part{model.Text(text()), png, {Type: model.MediaPart, MIME: "audio/wav", Data: []byte{1}}}
			return parts[:random.IntN(4)]
		}
		for turn := range 80 {
			switch random.IntN(6) {
			case 0:
				req.Messages, req.Instructions = []*model.Message{req.Messages[0], user(content()...)}, text()
			case 1:
				i := random.IntN(len(req.Messages))
				changed := *req.Messages[i]
				if changed.Role != model.Assistant {
					changed.Parts, changed.IsError = content(), true
				}
				req.Messages[i] = &changed
			default:
				reply := &model.Reply{Parts: []model.Part{{Type: model.ThinkingPart, Opaque: json.RawMessage(`"s"`)}, model.Text(text())}}
				for i := range random.IntN(3) {
					id := fmt.Sprint(turn, ".", i, strings.Repeat("/", random.IntN(80)))
					reply.Parts = append(reply.Parts, model.Part{Type: model.CallPart, ID: id, Name: "a/" + text(), Arguments: json.RawMessage("{\n}")})
				}
				extend(req, "another", reply, content()...)
			}
			complete(t, m, req)
			kept, fresh := lastRequest(s).Raw, *req
			fresh.Scratch = nil
			complete(t, m, &fresh)
			equal(t, kept, lastRequest(s).Raw)
		}
	})
}

func TestEachRequestStartsWithTheOneBefore(t *testing.T) {
	const mark = `,"cache_control":{"type":"ephemeral"}`
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, thinksAndCalls)
		req := ask("Go.")
		extend(req, m.Info().Name, complete(t, m, req), model.Text("Read."))
		before := strings.ReplaceAll(lastRequest(s).Raw, mark, "")
		complete(t, open(t, s.Config()), req)
		after := lastRequest(s)
		if !strings.HasPrefix(strings.ReplaceAll(after.Raw, mark, ""), strings.TrimSuffix(before, "]}")) {
			t.Errorf("%s\ndoes not go on from\n%s", after.Raw, before)
		}
		if format == wiretest.Anthropic {
			equal(t, after.Get("[tools.0,system.0,messages.2.content.0].#.cache_control.type").Raw, `["ephemeral","ephemeral","ephemeral"]`)
		}
	})
}

func TestAnthropicsCacheIsFoundAfterAWideRound(t *testing.T) {
	for calls, marked := range map[int]string{2: `[]`, 12: `["ephemeral"]`} {
		var a answer
		for i := range calls {
			a.Calls = append(a.Calls, call{ID: fmt.Sprint("c", i), Name: "read"})
		}
		s, m := serve(t, wiretest.Anthropic, a)
		req := ask("Go.")
		extend(req, m.Info().Name, complete(t, m, req), model.Text("Read."))
		complete(t, m, req)
		equal(t, lastRequest(s).Get("messages.0.content.#.cache_control.type").Raw, marked)
		equal(t, lastRequest(s).Get("messages.2.content.#.cache_control.type").Raw, `["ephemeral"]`)
	}
}

func TestOnlyWhatIsSetIsSentAndTheRequestWins(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, answer{})
		req := ask("Go.")
		complete(t, m, req)
		lacks(t, lastRequest(s).Raw, "temperature", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict", "effort")

		c := s.Config()
		c.Temperature, c.MaxTokens = new(0.5), 777
		m = open(t, c)
		complete(t, m, req)
		contains(t, lastRequest(s).Raw, `"temperature":0.5`, ":777")
		req.Temperature, req.MaxTokens = new(0.0), 88
		complete(t, m, req)
		contains(t, lastRequest(s).Raw, `"temperature":0`, ":88")
		lacks(t, lastRequest(s).Raw, "0.5", "777")
	})
}

func TestExtraBodyPatchesTheRequest(t *testing.T) {
	s, _ := serve(t, wiretest.Chat, answer{})
	c := s.Config()
	c.MaxTokens, c.MaxTokensField = 5, "cap"
	c.ExtraBody = json.RawMessage(`{"seed":9007199254740993,"stream":null,"stream_options":{"x":1},"tools":[{"type":"search"}]}`)
	complete(t, open(t, c), ask("Go."))
	equal(t, lastRequest(s).Get("[cap,seed,stream,stream_options,tools.#.type]").Raw, `[5,9007199254740993,{"include_usage":true,"x":1},["function","search"]]`)
}

func TestACapInExtraBodyIsTheModelsAndGivesWayToTheRequests(t *testing.T) {
	for _, v := range []struct {
		format      wiretest.Format
		extra, path string
		own         int
	}{
		{wiretest.Chat, `{"max_tokens":777}`, "max_tokens", 777},
		{wiretest.Chat, `{"max_completion_tokens":777,"max_tokens":null}`, "max_completion_tokens", 777},
		{wiretest.Chat, `{"max_tokens":null,"max_completion_tokens":null}`, "max_completion_tokens", 0},
		{wiretest.Responses, `{"max_output_tokens":777}`, "max_output_tokens", 777},
		{wiretest.Anthropic, `{"max_tokens":777}`, "max_tokens", 777},
		{wiretest.Gemini, `{"generationConfig":{"maxOutputTokens":777,"topK":3}}`, "generationConfig.maxOutputTokens", 777},
		{wiretest.Ollama, `{"options":{"num_predict":777}}`, "options.num_predict", 777},
		{wiretest.Ollama, `{"options":{"num_predict":-1}}`, "options.num_predict", 0},
	} {
		t.Run(v.extra, func(t *testing.T) {
			s, _ := serve(t, v.format, answer{})
			c := s.Config()
			c.ExtraBody = json.RawMessage(v.extra)
			m, req := open(t, c), ask("Go.")
			equal(t, m.Info().MaxTokens, v.own) // which is what a call reserves
			complete(t, m, req)
			equal(t, int(lastRequest(s).Get(v.path).Int()), v.own)
			req.MaxTokens = 88
			complete(t, m, req)
			equal(t, lastRequest(s).Get(v.path).Raw, "88")
			lacks(t, lastRequest(s).Raw, "777")
		})
	}
}

func TestMistralGetsNoUserMessageStraightAfterAResult(t *testing.T) {
	s, _ := serve(t, wiretest.Chat, thinksAndCalls)
	c := s.Config()
	c.Model = "devstral-small"
	m, req := open(t, c), ask("Go.")
	extend(req, c.Name, complete(t, m, req), png)
	req.Messages = append(req.Messages, ask("Stop.").Messages...)
	complete(t, m, req)
	equal(t, lastRequest(s).Get("messages.#.role").Raw, `["system","user","assistant","tool","assistant","user","assistant","user"]`)
}

func TestAnthropicThinksAsItsModelCan(t *testing.T) {
	const budget, adaptive = `["enabled"]`, `["adaptive","low"]`
	s, _ := serve(t, wiretest.Anthropic, answer{})
	for name, want := range map[string]string{
		"claude-sonnet-4-5": budget, "claude-4-opus-20250514": budget, "claude-opus-4@20250514": budget,
		"claude-opus-4-6": adaptive, "claude-sonnet-5-5": adaptive,
	} {
		c := s.Config()
		c.Model, c.ReasoningEffort = name, "minimal"
		complete(t, open(t, c), ask("Go."))
		equal(t, name+lastRequest(s).Get("[thinking.type,output_config.effort]").Raw, name+want)
	}
}

func TestToolNamesAreMappedOutAndBack(t *testing.T) {
	names := []string{"files.read", "files/read", "files_read", "9lives", "läs", strings.Repeat("n", 65), strings.Repeat("n", 66)}
	eachService(t, func(t *testing.T, v service) {
		req, a := ask("Go."), answer{}
		for _, name := range names {
			req.Tools = append(req.Tools, model.Tool{Name: name})
			a.Calls = append(a.Calls, call{ID: wire.Digest(name, 9), Name: wire.ToolName(name), Arguments: "{}"})
		}
		s, m := v.serve(t, a)
		equal(t, summary(complete(t, m, req)), strings.Join(names, "{} | ")+"{} | end")
		contains(t, lastRequest(s).Raw, `"files_read"`, wire.ToolName("files.read"))
	})
}

func TestABadSchemaCostsOnlyItsTool(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		s, m := v.serve(t, answer{})
		req := ask("Go.")
		req.Tools = append(req.Tools,
			model.Tool{Name: "hopeless", Input: json.RawMessage(`{"type":"string"}`)},
			model.Tool{Name: "mended", Input: json.RawMessage(`{"$schema":"x","oneOf":[{"properties":{"a":{"type":"array"}}}]}`)})
		contains(t, strings.Join(complete(t, m, req).Warnings, ""), "hopeless is not offered")
		contains(t, lastRequest(s).Raw, "mended")
		lacks(t, lastRequest(s).Raw, "hopeless")
		equal(t, len(complete(t, m, req).Warnings), 0)
	})
}

func TestTooManyToolsAreCountedByServer(t *testing.T) {
	for v, most := range map[service]int{{format: wiretest.Chat}: 128, {format: wiretest.Responses}: 128, datedAzure: 128, {format: wiretest.Gemini}: 512} {
		s, m := v.serve(t, answer{})
		req := ask("Go.")
		req.Tools = append(req.Tools, manyTools(most)...)
		contains(t, failure(t, m, req, model.Permanent).Message, fmt.Sprint("at most ", most), fmt.Sprintf("big: %d, others: 1", most))
		equal(t, len(s.Requests()), 0)
	}
}

func manyTools(n int) (tools []model.Tool) {
	for i := range n {
		tools = append(tools, model.Tool{Name: fmt.Sprint("big__", i)})
	}
	return tools
}

func TestALongDescriptionIsCutOnlyWhereItMustBe(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		s, m := v.serve(t, answer{})
		req := ask("Go.")
		req.Tools[0].Description = strings.Repeat("語", 1000)
		warnings := complete(t, m, req).Warnings
		equal(t, len(warnings) == 1, v == datedAzure)
		equal(t, strings.Count(lastRequest(s).Raw, "語"), map[bool]int{true: 1024 / 3, false: 1000}[v == datedAzure])
	})
}

func TestMediaThatAModelCannotTakeIsDescribed(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, thinksAndCalls)
		req := ask("Go.")
		extend(req, m.Info().Name, complete(t, m, req),
			png,
			model.Part{Type: model.MediaPart, MIME: "image/svg+xml", Name: "logo.svg", Data: []byte("<svg/>")},
			model.Part{Type: model.MediaPart, MIME: "audio/wav", Data: []byte("RIFF....WAVE")},
			model.Part{Type: model.MediaPart, MIME: "image/png"},
			model.Part{Type: model.MediaPart, MIME: "text/csv", Data: []byte("a,b")},
			model.Part{Type: model.MediaPart, MIME: "application/pdf", Data: []byte("%PDF-1.7")})
		complete(t, m, req)
		sent := lastRequest(s).Raw
		contains(t, sent, "iVBORw0KGg", "[logo.svg (image/svg+xml, 6 bytes)]", "a,b", "application/pdf",
			"(audio/wav, 12 bytes) is left out", "(image/png, 0 bytes) is left out")
		equal(t, strings.Contains(sent, "JVBERi0"), format != wiretest.Ollama)
	})
}

func TestAContractIsSentWhereItLeavesToolsUsable(t *testing.T) {
	const contract = `{"type":"object","properties":{"verdict":{"type":"string"}},"required":["verdict"],"additionalProperties":false}`
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, answer{})
		for _, tools := range [][]model.Tool{nil, {readTool}} {
			req := ask("Go.")
			req.Tools, req.Output = slices.Clone(tools), json.RawMessage(contract)
			complete(t, m, req)
			equal(t, strings.Contains(lastRequest(s).Raw, contract), tools == nil || format != wiretest.Ollama)
		}
	})
}
