// Package conformance has the providers' own SDKs judge the wire formats. It is apart
// from the other tests because the SDKs are slow to compile.
package conformance

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
	"google.golang.org/genai"

	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

const (
	schemaText = `{"type":"object","properties":{"path":{"type":"string"}},"required":["path"],"additionalProperties":false}`
	pixels     = "\x89PNG\r\n\x1a\n"
	base64PNG  = "iVBORw0KGgo="
	dataURL    = "data:image/png;base64," + base64PNG
)

var (
	schema = must(decode([]byte(schemaText)))
	answer = wiretest.Answer{
		Thinking: "Hm.", Text: "Reading.", Calls: []wiretest.Call{{ID: "a", Name: "read", Arguments: `{"path":"x"}`}},
		Usage: model.Usage{InputTokens: 100, CachedInputTokens: 60, OutputTokens: 15},
	}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode(data []byte) (object map[string]any, err error) {
	err = json.Unmarshal(data, &object)
	return object, err
}

// reading is what a client made of the server's answer.
type reading struct {
	text, id, name, arguments string
	input, cached, output     int64
}

// judge has troupe play two turns. The SDK then sends the second turn in its own
// types. The two requests must be the same JSON, and the two readings the same.
func judge(t *testing.T, format wiretest.Format, sdk func(url string) reading, ignored ...string) {
	s := wiretest.NewServer(t, format, wiretest.InOrder(answer))
	config := s.Config()
	config.ReasoningEffort = "low"
	m := must(provider.New(config))
	req := &model.Request{
		Instructions: "Help.", MaxTokens: 2000, Output: []byte(schemaText),
		Tools:    []model.Tool{{Name: "read", Description: "Reads.", Input: []byte(schemaText)}},
		Messages: []*model.Message{{Role: model.User, Parts: []model.Part{model.Text("Go."), {Type: model.MediaPart, MIME: "image/png", Data: []byte(pixels)}}}},
	}
	reply := must(m.Complete(t.Context(), req))
	req.Messages = append(req.Messages,
		&model.Message{Role: model.Assistant, Source: config.Name, Parts: reply.Parts},
		&model.Message{Role: model.ToolResult, CallID: "a", Tool: "read", Parts: []model.Part{model.Text("Milk.")}})
	must(m.Complete(t.Context(), req))

	call, u := reply.Parts[len(reply.Parts)-1], reply.Usage
	ours := reading{model.TextOf(reply.Parts), call.ID, call.Name, string(call.Arguments), int64(u.InputTokens), int64(u.CachedInputTokens), int64(u.OutputTokens)}
	if theirs := sdk(s.URL); ours != theirs {
		t.Errorf("troupe read %+v\nthe SDK read %+v", ours, theirs)
	}
	sent := string(s.Requests()[1])
	for _, text := range ignored {
		sent = strings.Replace(sent, text, "", 1)
	}
	if got, want := must(decode([]byte(sent))), must(decode(s.Requests()[2])); !reflect.DeepEqual(got, want) {
		t.Errorf("troupe sent\n%s\nthe SDK sent\n%s", must(json.Marshal(got)), must(json.Marshal(want)))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestChatAgreesWithOpenAIsSDK(t *testing.T) {
	judge(t, wiretest.Chat, func(url string) reading {
		client := openai.NewClient(option.WithBaseURL(url), option.WithAPIKey("k"))
		called := openai.AssistantMessage("Reading.")
		called.OfAssistant.ToolCalls = []openai.ChatCompletionMessageToolCallUnionParam{{OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{
			ID: "a", Function: openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: "read", Arguments: `{"path":"x"}`},
		}}}
		stream := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{
			Model: "test", MaxCompletionTokens: openai.Int(2000), ReasoningEffort: shared.ReasoningEffortLow,
			StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
			ResponseFormat: openai.ChatCompletionNewParamsResponseFormatUnion{OfJSONSchema: &shared.ResponseFormatJSONSchemaParam{
				JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "output", Schema: schema, Strict: openai.Bool(true)},
			}},
			Tools: []openai.ChatCompletionToolUnionParam{
				openai.ChatCompletionFunctionTool(shared.FunctionDefinitionParam{Name: "read", Description: openai.String("Reads."), Parameters: schema}),
			},
			Messages: []openai.ChatCompletionMessageParamUnion{
				openai.SystemMessage("Help."),
				openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
					openai.TextContentPart("Go."), openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: dataURL}),
				}),
				called, openai.ToolMessage("Milk.", "a"),
			},
		})
		var all openai.ChatCompletionAccumulator
		for stream.Next() {
			all.AddChunk(stream.Current())
		}
		check(t, stream.Err())
		m, u := all.Choices[0].Message, all.Usage
		c := m.ToolCalls[0]
		return reading{m.Content, c.ID, c.Function.Name, c.Function.Arguments, u.PromptTokens, u.PromptTokensDetails.CachedTokens, u.CompletionTokens}
	}, `,"reasoning_content":"Hm."`) // other servers' addition to the format
}

func TestResponsesAgreesWithOpenAIsSDK(t *testing.T) {
	judge(t, wiretest.Responses, func(url string) reading {
		client := openai.NewClient(option.WithBaseURL(url), option.WithAPIKey("k"))
		stream := client.Responses.NewStreaming(t.Context(), responses.ResponseNewParams{
			Model: "test", Instructions: openai.String("Help."), MaxOutputTokens: openai.Int(2000), Store: openai.Bool(false),
			Reasoning: shared.ReasoningParam{Effort: shared.ReasoningEffortLow},
			Include:   []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
			Text: responses.ResponseTextConfigParam{Format: responses.ResponseFormatTextConfigUnionParam{
				OfJSONSchema: &responses.ResponseFormatTextJSONSchemaConfigParam{Name: "output", Schema: schema, Strict: openai.Bool(true)},
			}},
			Tools: []responses.ToolUnionParam{{OfFunction: &responses.FunctionToolParam{
				Name: "read", Description: openai.String("Reads."), Parameters: schema, Strict: openai.Bool(false),
			}}},
			Input: responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{
				{OfInputMessage: &responses.ResponseInputItemMessageParam{Type: "message", Role: "user", Content: responses.ResponseInputMessageContentListParam{
					{OfInputText: &responses.ResponseInputTextParam{Text: "Go."}},
					{OfInputImage: &responses.ResponseInputImageParam{Detail: responses.ResponseInputImageDetailAuto, ImageURL: openai.String(dataURL)}},
				}}},
				{OfReasoning: &responses.ResponseReasoningItemParam{
					ID: "rs", EncryptedContent: openai.String(wiretest.Signature), Summary: []responses.ResponseReasoningItemSummaryParam{{Text: "Hm."}},
				}},
				{OfMessage: &responses.EasyInputMessageParam{
					Type: "message", Role: "assistant", Content: responses.EasyInputMessageContentUnionParam{OfString: openai.String("Reading.")},
				}},
				{OfFunctionCall: &responses.ResponseFunctionToolCallParam{CallID: "a", Name: "read", Arguments: `{"path":"x"}`}},
				{OfFunctionCallOutput: &responses.ResponseInputItemFunctionCallOutputParam{
					CallID: openai.String("a"), Output: responses.ResponseInputItemFunctionCallOutputOutputUnionParam{OfString: openai.String("Milk.")},
				}},
			}},
		})
		var r responses.Response
		for stream.Next() {
			r = stream.Current().Response
		}
		check(t, stream.Err())
		c, u := r.Output[2].AsFunctionCall(), r.Usage
		return reading{r.OutputText(), c.CallID, c.Name, c.Arguments, u.InputTokens, u.InputTokensDetails.CachedTokens, u.OutputTokens}
	})
}

func TestMessagesAgreesWithAnthropicsSDK(t *testing.T) {
	judge(t, wiretest.Anthropic, func(url string) reading {
		client := anthropic.NewClient(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey("k"))
		mark := anthropic.NewCacheControlEphemeralParam()
		result := &anthropic.ToolResultBlockParam{ToolUseID: "a", CacheControl: mark}
		result.SetExtraFields(map[string]any{"content": "Milk."}) // the API's short form of one text block
		stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{
			Model: "test", MaxTokens: 2000, System: []anthropic.TextBlockParam{{Text: "Help.", CacheControl: mark}},
			Thinking:     anthropic.ThinkingConfigParamUnion{OfAdaptive: &anthropic.ThinkingConfigAdaptiveParam{Display: anthropic.ThinkingConfigAdaptiveDisplaySummarized}},
			OutputConfig: anthropic.OutputConfigParam{Effort: anthropic.OutputConfigEffortLow, Format: anthropic.JSONOutputFormatParam{Schema: schema}},
			Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{
				Name: "read", Description: anthropic.String("Reads."), CacheControl: mark, InputSchema: anthropic.ToolInputSchemaParam{
					Properties: schema["properties"], Required: []string{"path"}, ExtraFields: map[string]any{"additionalProperties": false},
				},
			}}},
			Messages: []anthropic.MessageParam{
				anthropic.NewUserMessage(anthropic.NewTextBlock("Go."), anthropic.NewImageBlockBase64("image/png", base64PNG)),
				anthropic.NewAssistantMessage(anthropic.NewThinkingBlock(wiretest.Signature, "Hm."), anthropic.NewTextBlock("Reading."),
					anthropic.NewToolUseBlock("a", map[string]any{"path": "x"}, "read")),
				anthropic.NewUserMessage(anthropic.ContentBlockParamUnion{OfToolResult: result}),
			},
		})
		var m anthropic.Message
		for stream.Next() {
			check(t, m.Accumulate(stream.Current()))
		}
		check(t, stream.Err())
		c, u := m.Content[2], m.Usage
		return reading{m.Content[1].Text, c.ID, c.Name, string(c.Input), u.InputTokens + u.CacheReadInputTokens, u.CacheReadInputTokens, u.OutputTokens}
	})
}

func TestGeminiAgreesWithGooglesSDK(t *testing.T) {
	judge(t, wiretest.Gemini, func(url string) (r reading) {
		client := must(genai.NewClient(t.Context(), &genai.ClientConfig{APIKey: "k", Backend: genai.BackendGeminiAPI, HTTPOptions: genai.HTTPOptions{BaseURL: url}}))
		contents := []*genai.Content{
			{Role: genai.RoleUser, Parts: []*genai.Part{{Text: "Go."}, genai.NewPartFromBytes([]byte(pixels), "image/png")}},
			{Role: genai.RoleModel, Parts: []*genai.Part{{Text: "Reading."}, {
				FunctionCall: &genai.FunctionCall{ID: "a", Name: "read", Args: map[string]any{"path": "x"}}, ThoughtSignature: []byte("signed"),
			}}},
			{Role: genai.RoleUser, Parts: []*genai.Part{{FunctionResponse: &genai.FunctionResponse{ID: "a", Name: "read", Response: map[string]any{"output": "Milk."}}}}},
		}
		for chunk, err := range client.Models.GenerateContentStream(t.Context(), "test", contents, &genai.GenerateContentConfig{
			SystemInstruction: &genai.Content{Parts: []*genai.Part{{Text: "Help."}}}, MaxOutputTokens: 2000,
			ThinkingConfig:   &genai.ThinkingConfig{ThinkingLevel: genai.ThinkingLevelLow, IncludeThoughts: true},
			ResponseMIMEType: "application/json", ResponseJsonSchema: schema,
			Tools: []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{{Name: "read", Description: "Reads.", ParametersJsonSchema: schema}}}},
		}) {
			check(t, err)
			if calls := chunk.FunctionCalls(); len(calls) > 0 {
				r.id, r.name, r.arguments = calls[0].ID, calls[0].Name, string(must(json.Marshal(calls[0].Args)))
			} else {
				r.text += chunk.Text()
			}
			if u := chunk.UsageMetadata; u != nil {
				r.input, r.cached, r.output = int64(u.PromptTokenCount), int64(u.CachedContentTokenCount), int64(u.CandidatesTokenCount)
			}
		}
		return r
	})
}
