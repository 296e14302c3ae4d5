package provider_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

func saying(message string) answer {
	return refuse(400, string(wire.Marshal(wire.Object{"error": wire.Object{"message": message}})))
}

// refusing starts a server that gives a refusal to every request that holds one of the marks.
func (v service) refusing(t *testing.T, refusal answer, marks ...string) (*wiretest.Server, provider.Config) {
	_, c := v.start(t, answer{})
	s := wiretest.NewServer(t, v.format, func(body []byte) answer {
		if slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(string(body), mark) }) {
			return refusal
		}
		return answer{Text: "Yes."}
	})
	c.BaseURL = s.URL
	return s, c
}

func negotiate(t *testing.T, m model.Model, req *model.Request) *model.Reply {
	t.Helper()
	reply, err := model.Negotiate(t.Context(), m, req)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// afterARound returns a request in which the model has thought and made a call.
func afterARound(t *testing.T, v service, source string) *model.Request {
	_, m := v.serve(t, thinksAndCalls)
	req := ask("Go.")
	extend(req, source, complete(t, m, req), model.Text("Read."))
	return req
}

func TestWhatTroupeAddsOrGuessesIsGivenUpWhenRefused(t *testing.T) {
	azure, chat := service{wiretest.Responses, "azure", ""}, service{format: wiretest.Chat}
	anthropic, gemini := service{format: wiretest.Anthropic}, service{format: wiretest.Gemini}
	type settings = provider.Config
	for _, c := range []struct {
		service          service
		settings         settings
		mark, refusal    string
		path, want, loss string
	}{
		{azure, settings{Model: "helpdesk-prod"}, `"include"`, "Encrypted content is not supported with this model.", "include", "", ""},
		{compatible, settings{}, "stream_options", "Unrecognized request argument supplied: stream_options", "stream", "true", ""},
		{chat, settings{}, `"stream":true`, "Your organization must be verified to stream this model.", "[stream,stream_options]", "[false]", "not streamed"},
		{datedAzure, settings{MaxTokens: 7}, "max_completion_tokens", "Unrecognized request argument: max_completion_tokens", "max_tokens", "7", ""},
		{compatible, settings{MaxTokens: 7}, `"max_tokens"`, "Unsupported parameter: 'max_tokens'.", "max_completion_tokens", "7", ""},
		{compatible, settings{}, `"content":null`, "messages[2].content must not be null", "messages.2.content", `""`, ""},
		{compatible, settings{}, `"id":"a"`, "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.", "messages.3.tool_call_id", `"` + wire.Digest("a", 9) + `"`, ""},
		{compatible, settings{}, `null,"tool_calls"`, "The `reasoning_content` in the thinking mode must be passed back", "messages.2.reasoning_content", `""`, ""},
		{compatible, settings{}, `"{}"}}]`, "Function call is missing a thought_signature", "messages.2.tool_calls.0.extra_content.google|@keys", `["thought_signature"]`, ""},
		{compatible, settings{Model: "my-gemini"}, "extra_content", "Unknown field extra_content", "messages.2.tool_calls.0.extra_content", "", ""},
		{chat, settings{Temperature: new(0.2)}, "temperature", "Unsupported value: 'temperature' does not support 0.2 with this model.", "temperature", "", "temperature is left out"},
		{anthropic, settings{Model: "claude-sonnet-5", Temperature: new(0.2)}, "temperature", "`temperature` is deprecated for this model.", "temperature", "", "temperature is left out"},
		{anthropic, settings{}, "cache_control", "cache_control: Extra inputs are not permitted", "system.0.text", `"Help."`, "not cached"},
		{anthropic, settings{Model: "claude-new"}, ":64000", "max_tokens: 64000 > 32000, which is the maximum allowed", "max_tokens", "32000", ""},
		{anthropic, settings{ReasoningEffort: "low"}, "adaptive", "adaptive thinking is not supported on this model", "thinking.type", `"enabled"`, ""},
		{anthropic, settings{Model: "ours-4-5", ReasoningEffort: "low"}, "enabled", `"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive"`, "thinking.type", `"adaptive"`, ""},
		{anthropic, settings{ReasoningEffort: "low"}, "display", "thinking.adaptive.display: Extra inputs are not permitted", "thinking", `{"type":"adaptive"}`, ""},
		{anthropic, settings{ReasoningEffort: "none"}, "disabled", `"thinking.type.disabled" is not supported for this model.`, "thinking", `{"type":"between_tools"}`, ""},
		{anthropic, settings{ReasoningEffort: "none"}, `"thinking":{"type"`, `"thinking.type.disabled" is not supported for this model.`, "output_config.effort", `"low"`, "cannot stop thinking"},
		{gemini, settings{ReasoningEffort: "low"}, "thinkingLevel", "Thinking level is not supported for this model.", "generationConfig.thinkingConfig.thinkingBudget", "1024", ""},
	} {
		t.Run(c.refusal, func(t *testing.T) {
			s, config := c.service.refusing(t, saying(c.refusal), c.mark)
			if c.settings.Model != "" {
				config.Model = c.settings.Model
			}
			config.MaxTokens, config.Temperature, config.ReasoningEffort = c.settings.MaxTokens, c.settings.Temperature, c.settings.ReasoningEffort
			m, req := open(t, config), afterARound(t, c.service, "another")

			offered := failure(t, m, req, model.Permanent).Concessions
			equal(t, len(offered), 1)
			equal(t, len(s.Requests()), 1)
			for _, c := range offered {
				equal(t, strings.HasPrefix(c.Change, "with"), true)
			}

			warnings := strings.Join(negotiate(t, m, req).Warnings, "")
			equal(t, lastRequest(s).Get(c.path).Raw, c.want)
			contains(t, warnings, c.loss)
			equal(t, warnings == "", c.loss == "")
		})
	}
}

func TestARefusalThatCannotBeGotRoundNamesTheSetting(t *testing.T) {
	for refusal, c := range map[string]struct {
		settings provider.Config
		want     string
	}{
		"Unsupported value: 'reasoning_effort' does not support 'minimal'":                   {provider.Config{ReasoningEffort: "minimal"}, "remove reasoning_effort"},
		"temperature: must be less than or equal to 1":                                       {provider.Config{Temperature: new(1.5)}, "remove temperature"},
		"Unrecognized request argument supplied: top_a":                                      {provider.Config{ExtraBody: []byte(`{"top_a":1}`)}, "top_a in extra_body"},
		"max_completion_tokens is too large: 999999":                                         {provider.Config{MaxTokens: 999999}, "change max_tokens"},
		"Unsupported parameter: 'max_tokens'":                                                {provider.Config{MaxTokens: 9, MaxTokensField: "max_tokens"}, "max_tokens_field"},
		"Function tools are not supported in /v1/chat/completions. Please use /v1/responses": {provider.Config{}, "set api: responses"},
		"gemma does not support tools":                                                       {provider.Config{}, "can call tools"},
	} {
		s, _ := serve(t, wiretest.Chat, saying(refusal))
		c.settings.Provider, c.settings.API, c.settings.Model, c.settings.BaseURL, c.settings.APIKey = "openai", "chat", "m", s.URL, "k"
		_, err := model.Negotiate(t.Context(), open(t, c.settings), ask("Go."))
		contains(t, fmt.Sprint(err), c.want)
		equal(t, len(s.Requests()), 1)
	}
}

func TestTheAPIThatAModelNeedsIsFoundWithNoSetting(t *testing.T) {
	toolsRefused := saying("Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. " +
		"To use function tools, use /v1/responses or set reasoning_effort to 'none'.")
	noChat := saying("The chatCompletion operation does not work with the specified model.")
	noPath := refuse(404, "404 page not found")
	for _, c := range []struct {
		provider, version, model string
		refused                  wiretest.Format
		refusal                  answer
		want                     string
	}{
		{"openai", "", "gpt-6-astra", wiretest.Chat, toolsRefused, "/responses"},
		{"openai", "", "gpt-5.6-luna", wiretest.Chat, toolsRefused, "/responses"},
		{"openai", "", "gpt-12", wiretest.Chat, toolsRefused, "/responses"},
		{"openai", "", "a-new-family", wiretest.Chat, toolsRefused, "/chat/completions /responses"},
		{"openai", "", "gpt-4.1", wiretest.Responses, noPath, "/chat/completions"},
		{"openai", "", "gpt-6-astra", wiretest.Responses, noPath, "/responses /chat/completions"},
		{"openai-compat", "", "gpt-6-astra", wiretest.Responses, noPath, "/chat/completions"},
		{"azure", "", "helpdesk", wiretest.Chat, toolsRefused, "/openai/v1/chat/completions /openai/v1/responses"},
		{"azure", "", "gpt-35-turbo", wiretest.Responses, noPath, "/openai/v1/chat/completions"},
		{"azure", "2025-04-01-preview", "d", wiretest.Chat, noChat, "/openai/deployments/d/chat/completions /openai/responses"},
		{"azure", "2024-10-21", "d", wiretest.Chat, noChat, "/openai/deployments/d/chat/completions /openai/v1/responses"},
	} {
		paths := make(chan string, 9)
		config := handled(t, func(w http.ResponseWriter, r *http.Request) {
			paths <- r.URL.Path
			format := wiretest.Chat
			if strings.HasSuffix(r.URL.Path, "/responses") {
				format = wiretest.Responses
			}
			body, _ := io.ReadAll(r.Body)
			equal(t, wiretest.Check(format, body), nil)
			if format == c.refused {
				http.Error(w, c.refusal.Body, c.refusal.Status)
				return
			}
			fmt.Fprint(w, wiretest.Stream(format, answer{Text: "Yes."}))
		})
		config.Provider, config.APIVersion, config.Model, config.APIKey = c.provider, c.version, c.model, "k"
		equal(t, summary(negotiate(t, open(t, config), ask("Go."))), "Yes. | end")
		close(paths)
		var asked []string
		for path := range paths {
			asked = append(asked, path)
		}
		equal(t, c.model+" "+strings.Join(asked, " "), c.model+" "+c.want)
	}
}

func TestRefusedThinkingIsGivenUpOnlyIfSomeWasSent(t *testing.T) {
	eachService(t, func(t *testing.T, v service) {
		for body, want := range map[string]string{
			"messages.1.content.0: Invalid `signature` in `thinking` block":                                     model.EarlierThinking,
			"Invalid `data` in `redacted_thinking` block":                                                       model.EarlierThinking,
			`{"error":{"code":"invalid_encrypted_content"}}`:                                                    model.EarlierThinking,
			`{"error":{"message":"Provider returned error","metadata":{"raw":"Corrupted thought signature."}}}`: model.EarlierThinking,
			"property 'reasoning_content' is unsupported":                                                       wire.ThinkingFields,
			"Unsupported parameter: 'reasoning.effort'":                                                         "",
		} {
			_, m := v.serve(t, refuse(400, body))
			offers := func(source, what string) bool {
				offered := failure(t, m, afterARound(t, v, source), model.Permanent).Concessions
				return slices.ContainsFunc(offered, func(c model.Concession) bool { return c.What == what })
			}
			equal(t, offers(m.Info().Name, model.EarlierThinking), want == model.EarlierThinking)
			equal(t, offers(m.Info().Name, wire.ThinkingFields), want == wire.ThinkingFields)
			equal(t, offers("another", want), false)
		}
	})
}

func TestGeminisMissingSignatureIsTriedWithoutSignatures(t *testing.T) {
	v := service{format: wiretest.Gemini}
	s, c := v.refusing(t, answer{Body: events(`{"candidates":[{"finishReason":"MISSING_THOUGHT_SIGNATURE"}]}`)}, wiretest.Signature)
	negotiate(t, open(t, c), afterARound(t, v, c.Name))
	contains(t, lastRequest(s).Raw, "skip_thought_signature_validator")
}

func TestUserMessagesAreKeptApartWhereRolesMustAlternate(t *testing.T) {
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, m := serve(t, format, saying("Conversation roles must alternate user/assistant/user/assistant/..."), answer{})
		req := ask("First.")
		req.Messages = append(req.Messages, user(model.Text("Second.")))
		negotiate(t, m, req)
		_, between, _ := strings.Cut(lastRequest(s).Raw, "First.")
		between, _, _ = strings.Cut(between, "Second.")
		contains(t, between, "Noted.")
	})
}

func withPattern(name, pattern string) model.Tool {
	schema := wire.Object{"type": "object", "properties": wire.Object{"to": wire.Object{"type": "string", "pattern": pattern}}}
	return model.Tool{Name: name, Input: wire.Marshal(schema)}
}

func TestAPatternThatIsRefusedLeavesItsToolUsable(t *testing.T) {
	for _, format := range wiretest.Formats[:4] { // Ollama is never sent a pattern
		s, c := service{format: format}.refusing(t, saying("regex lookaround is not supported"), `"pattern":"^(?!`)
		req := ask("Go.")
		req.Tools = []model.Tool{withPattern("mail", `^(?!\.)[\w.]+@[\w.]+$`), withPattern("dial", "^[0-9]+$")}
		equal(t, len(negotiate(t, open(t, c), req).Warnings), 0)
		contains(t, lastRequest(s).Raw, `"mail"`, "(pattern: ^(?!", `"pattern":"^[0-9]+$"`)
		equal(t, len(s.Requests()), 2)
	}
}

func TestAToolThatARefusalNamesCostsOnlyItself(t *testing.T) {
	for refusal, format := range map[string]wiretest.Format{
		`{"error":{"message":"Invalid schema","param":"tools[1].function.parameters"}}`:           wiretest.Chat,
		`{"error":{"message":"Invalid schema for function 'big__1': no."}}`:                       wiretest.Chat,
		`{"error":{"message":"Invalid schema","param":"tools[1].parameters"}}`:                    wiretest.Responses,
		"tools.1.custom.input_schema.properties: Property keys should match pattern":              wiretest.Anthropic,
		"tools[0].function_declarations[1].parameters_json_schema: reference to undefined schema": wiretest.Gemini,
	} {
		s, c := service{format: format}.refusing(t, refuse(400, refusal), "big__1")
		req := ask("Go.")
		req.Tools = append([]model.Tool{{Name: "never sent", Input: json.RawMessage("[]")}}, manyTools(3)...)
		contains(t, strings.Join(negotiate(t, open(t, c), req).Warnings, ""), "big__1 is not offered")
		contains(t, lastRequest(s).Raw, "big__0", "big__2")
		equal(t, len(s.Requests()), 2)
	}
}

func TestToolsThatARefusalDoesNotNameCostOnlyThemselves(t *testing.T) {
	bad := []string{`"big__3"`, `"big__17"`, `"big__18"`, `"big__39"`}
	eachFormat(t, func(t *testing.T, format wiretest.Format) {
		s, c := service{format: format}.refusing(t, saying("A tool's schema is invalid."), bad...)
		req := ask("Go.")
		req.Tools = manyTools(40)
		equal(t, len(negotiate(t, open(t, c), req).Warnings), len(bad))
		equal(t, strings.Count(lastRequest(s).Raw, `"big__`), 40-len(bad))
	})
}

func TestAnAgentIsNeverLeftWithNoTools(t *testing.T) {
	for _, tools := range []int{1, 2, 20} {
		for _, refusal := range []string{"tools.0.input_schema is unknown", "The schema is invalid."} {
			_, c := service{format: wiretest.Anthropic}.refusing(t, saying(refusal), "input_schema")
			req := ask("Go.")
			req.Tools = manyTools(tools)
			if reply, err := model.Negotiate(t.Context(), open(t, c), req); err == nil {
				t.Errorf("with %d tools: %+v", tools, reply)
			}
		}
	}
}

func TestAToolIsSentAgainOnceItsDefinitionChanges(t *testing.T) {
	s, c := compatible.refusing(t, saying("Invalid schema for function 'big__1'"), "broken")
	m, req := open(t, c), ask("Go.")
	req.Tools = []model.Tool{{Name: "big__0"}, {Name: "big__1", Description: "broken"}}
	req.Conceded = failure(t, m, req, model.Permanent).Concessions
	req.Tools = []model.Tool{{Name: "big__0"}, {Name: "big__1", Description: "mended"}}
	complete(t, m, req)
	contains(t, lastRequest(s).Raw, "mended")
}

// picture returns an image whose base64 ends in the encoding of a word of three letters.
func picture(word string) model.Part {
	return model.Part{Type: model.MediaPart, MIME: "image/png", Name: word + ".png", Data: []byte("\x89PNG\r\n\x1a\n " + word)}
}

func TestARefusedAttachmentCostsOnlyItself(t *testing.T) {
	const bad, odd, one, two = "YmFk", "b2Rk", "b25l", "dHdv"
	for _, refusal := range []string{"an image dimension is over 8000 pixels", "Bad request."} {
		eachFormat(t, func(t *testing.T, format wiretest.Format) {
			s, c := service{format: format}.refusing(t, saying(refusal), bad, odd)
			req := ask("Go.")
			req.Messages[0] = user(picture("one"), picture("bad"), picture("odd"), picture("two"), picture("bad"))
			warnings := negotiate(t, open(t, c), req).Warnings
			equal(t, len(warnings), 2)
			contains(t, strings.Join(warnings, ""), "bad.png", "odd.png")
			contains(t, lastRequest(s).Raw, one, two, "bad.png (image/png, 12 bytes) is left out")
		})
	}
}

func TestAModelThatTakesNoImagesIsSentNone(t *testing.T) {
	s, c := service{format: wiretest.Chat}.refusing(t, saying("image_url is only supported by certain models."), "image_url")
	req := ask("Go.")
	req.Messages[0] = user(picture("one"), picture("two"))
	contains(t, strings.Join(negotiate(t, open(t, c), req).Warnings, ""), "images are left out")
	equal(t, len(s.Requests()), 2)
}

func TestARefusedOutputSchemaIsLeftOut(t *testing.T) {
	s, c := service{format: wiretest.Chat}.refusing(t, saying("'response_format' is not supported with this model."), "response_format")
	req := ask("Go.")
	req.Output = readTool.Input
	equal(t, len(negotiate(t, open(t, c), req).Warnings), 0)
	equal(t, len(s.Requests()), 2)
}

func TestNothingThatACallerWithControlsWroteIsGivenUp(t *testing.T) {
	for refusal, code := range map[string]string{
		"`temperature` is deprecated for this model.":                model.Unsupported,
		`tool_choice: type "tool" and "any" are not supported here.`: model.Unsupported,
		"tools.0.input_schema: a regex is not supported":             model.Unsupported,
		"regex lookaround is not supported":                          "",
		"an image dimension is over 8000 pixels":                     "",
	} {
		_, m := serve(t, wiretest.Anthropic, saying(refusal))
		req := ask("Go.")
		req.Messages[0], req.Tools = user(png), []model.Tool{withPattern("mail", "(?!a)"), readTool}
		req.Temperature, req.Controls = new(0.2), &model.Controls{MustCall: true}
		refused := failure(t, m, req, model.Permanent)
		equal(t, refusal+refused.Code, refusal+code)
		equal(t, len(refused.Concessions), 0)
	}
}

func TestOllamaGetsSchemasInTheKeywordsThatItReads(t *testing.T) {
	s, m := serve(t, wiretest.Ollama, answer{})
	req := ask("Go.")
	req.Tools[0].Input = []byte(`{"type":"object","properties":{
		"to":{"$ref":"#/$defs/Address","description":"Where."},
		"speed":{"allOf":[{"$ref":"#/$defs/Speed"}],"default":"slow"},
		"kind":{"oneOf":[{"const":1},{"type":"null"}]}},
		"$defs":{"Speed":{"type":"string","enum":["slow","fast"]},
		"Address":{"type":"object","properties":{"via":{"$ref":"#/$defs/Address"}},"required":["via"]}}}`)
	complete(t, m, req)
	equal(t, gjson.Get(lastRequest(s).Raw, "tools.0.function.parameters.properties").Raw,
		`{"to":{"type":"object","description":"Where.","properties":{"via":{"type":"object"}},"required":["via"]},`+
			`"speed":{"type":"string","description":"(default: \"slow\")","enum":["slow","fast"]},`+
			`"kind":{"anyOf":[{"enum":[1]},{"type":"null"}]}}`)
}
