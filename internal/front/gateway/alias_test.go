package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
)

var (
	errBusy   = &model.Error{Fault: model.Transient, Message: "busy for " + secret}
	noRetries = option.WithMaxRetries(0)
)

func TestModelsListsAliasesAndAgents(t *testing.T) {
	r := newRig(t, loop.Agent{}, speaks("smart", nil))
	list := must(r.Models.List(t.Context())).Data
	equal(t, fmt.Sprintln(len(list), list[0].ID, list[1].ID), "2 smart agent/helper\n")
	_, err := r.complete(false, chat("smrt"))
	expectError(t, err, 404, "model_not_found", `did you mean "smart"`)
}

func TestAnAliasAnswersWithUsageAndWithoutSecrets(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		r := newRig(t, loop.Agent{}, speaks("smart", nil, "it is ", secret[:5], secret[5:], " sk-"))
		c := must(r.complete(streamed, chat("smart")))
		equal(t, c.Choices[0].Message.Content, "it is [redacted] sk-")
		equal(t, c.Choices[0].FinishReason, "stop")
		equal(t, [...]int64{c.Usage.PromptTokens, c.Usage.PromptTokensDetails.CachedTokens, c.Usage.TotalTokens}, [...]int64{10, 4, 12})
	})
}

func TestFallbacksAreTriedUntilTheFirstByte(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		r := newRig(t, loop.Agent{}, speaks("smart", errBusy), speaks("local", nil, "hello"))
		c := must(r.complete(streamed, chat("smart"), noRetries))
		equal(t, c.Model+" "+c.Choices[0].Message.Content, "local hello")

		r = newRig(t, loop.Agent{}, speaks("smart", errBusy), speaks("local", fmt.Errorf("no such model")))
		_, err := r.complete(streamed, chat("smart"), noRetries)
		expectError(t, err, 503, "model_unavailable", "smart: busy for [redacted]; local: no such model")
	})
	r := newRig(t, loop.Agent{}, speaks("smart", errBusy, "hal"), speaks("local", nil, "hello"))
	c, err := r.complete(true, chat("smart"))
	equal(t, c.Choices[0].Message.Content, "hal")
	contains(t, fmt.Sprint(err), "busy for [redacted]")
}

func TestAHangUpIsNotReportedAsTheModelsFailure(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	r := newRig(t, loop.Agent{}, fake{"smart", func(ctx context.Context, _ *model.Request) (*model.Reply, error) {
		hangUp()
		<-ctx.Done()
		return nil, errBusy
	}})
	_, _ = r.Chat.Completions.New(ctx, chat("smart"))
	report := <-r.called
	equal(t, report.Fault, "cancelled")
	equal(t, report.For.User, "ops")
}

func TestARequestReachesTheModelInItsOwnTerms(t *testing.T) {
	got := make(chan *model.Request, 1)
	r := newRig(t, loop.Agent{}, fake{"smart", func(_ context.Context, req *model.Request) (*model.Reply, error) {
		got <- req
		return &model.Reply{Stop: model.StopLength}, nil
	}})
	p := chat("smart", openai.SystemMessage("Be brief."), openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
		openai.TextContentPart("what is " + secret),
		openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: "data:image/png;base64,AQID"}),
	}))
	p.Temperature, p.MaxCompletionTokens = openai.Float(0), openai.Int(9)
	for _, name := range []string{"a", "b"} {
		p.Tools = append(p.Tools, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: name}))
	}
	p.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "b"})
	equal(t, must(r.complete(false, p)).Choices[0].FinishReason, "length")
	req := <-got
	equal(t, encoded([]any{req.Instructions, req.Temperature, req.MaxTokens, req.Tools, req.Messages[0].Parts}),
		`["Be brief.",0,9,[{"Name":"b","Description":"","Input":{"type":"object"}}],`+
			`[{"type":"text","text":"what is [redacted]"},{"type":"media","mime":"image/png","data":"AQID"}]]`)
}

func TestSignaturesComeBackWithTheResultsOfCalls(t *testing.T) {
	signed := []model.Part{
		{Type: model.ThinkingPart, Text: "two are needed", Opaque: json.RawMessage(`"sig-1"`)},
		model.Text("Looking."),
		{Type: model.CallPart, ID: "a", Name: "look", Arguments: json.RawMessage(`{"n":12345678901234567890}`), Opaque: json.RawMessage(`"sig-2"`)},
		{Type: model.CallPart, ID: "b", Name: "find", Arguments: json.RawMessage(`{}`)},
	}
	bothWays(t, func(t *testing.T, streamed bool) {
		got := make(chan []*model.Message, 2)
		r := newRig(t, loop.Agent{}, fake{"smart", func(_ context.Context, req *model.Request) (*model.Reply, error) {
			got <- req.Messages
			return &model.Reply{Parts: signed}, nil
		}})
		first := must(r.complete(streamed, chat("smart"))).Choices[0]
		equal(t, first.FinishReason, "tool_calls")
		calls := first.Message.ToolCalls
		must(r.complete(streamed, chat("smart", openai.UserMessage("hi"), first.Message.ToParam(),
			openai.ToolMessage("second", calls[1].ID), openai.ToolMessage("first", calls[0].ID))))
		<-got
		equal(t, encoded((<-got)[1:]), encoded([]model.Message{
			{Role: model.Assistant, Source: "smart", Parts: signed},
			{Role: model.ToolResult, CallID: "a", Tool: "look", Parts: []model.Part{model.Text("first")}},
			{Role: model.ToolResult, CallID: "b", Tool: "find", Parts: []model.Part{model.Text("second")}},
		}))
	})
}

func TestAConversationThatNoProviderWouldTakeIsRefused(t *testing.T) {
	r := newRig(t, loop.Agent{}, speaks("smart", nil))
	call := `{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"look"}}]}`
	for messages, want := range map[string]string{
		``:                                   "a message from the user",
		`{"role":"robot"}`:                   "messages[0]: role must be",
		`{"role":"user","content":7}`:        "a string or an array",
		`{"role":"tool","tool_call_id":"a"}`: "no unanswered call",
		call:                                 "a tool message for each",
		call + `,{"role":"user"}`:            "messages[1]",
		`{"role":"user","content":[{"type":"image_url","image_url":{"url":"http://127.0.0.1/a.png"}}]}`: "sent inline",
	} {
		err := r.Post(t.Context(), "chat/completions", json.RawMessage(`{"model":"smart","messages":[`+messages+`]}`), nil)
		expectError(t, err, 400, "invalid_request", want)
	}
}

func TestImagesAndCitationsReachTheClient(t *testing.T) {
	r := newRig(t, loop.Agent{}, fake{"smart", func(context.Context, *model.Request) (*model.Reply, error) {
		parts := []model.Part{model.Text("here"), {Type: model.MediaPart, MIME: "image/png", Data: []byte("png")}}
		return &model.Reply{Parts: parts, Citations: []model.Citation{{URL: "https://a.example"}}, Stop: model.StopEnd}, nil
	}})
	for _, name := range []string{"smart", "agent/helper"} {
		whole := must(r.complete(false, chat(name))).Choices[0].Message
		equal(t, whole.Annotations[0].URLCitation.URL, "https://a.example")
		contains(t, whole.RawJSON(), `"image_url":{"url":"data:image/png;base64,cG5n"}`)

		var chunks string
		for stream := r.Chat.Completions.NewStreaming(t.Context(), chat(name)); stream.Next(); {
			chunks += stream.Current().Choices[0].Delta.RawJSON()
		}
		contains(t, chunks, "data:image/png;base64,cG5n", "https://a.example")
	}
}

func TestACallNeverReachesTheClientWithAMarkerForASecret(t *testing.T) {
	ask := func(prompt, written string) error {
		r := newRig(t, loop.Agent{}, fake{"smart", func(context.Context, *model.Request) (*model.Reply, error) {
			call := model.Part{Type: model.CallPart, ID: "c", Name: "write", Arguments: []byte(`{"text":"` + written + `"}`)}
			return &model.Reply{Parts: []model.Part{call}, Stop: model.StopEnd}, nil
		}})
		_, err := r.complete(false, chat("smart", openai.UserMessage(prompt)))
		return err
	}
	expectError(t, ask("copy "+secret, "[redacted]"), 400, "secret_in_call", "where troupe hid a secret")
	expectError(t, ask("guess", secret), 400, "secret_in_call", "where troupe hid a secret")
	equal(t, ask("hide the witness's name", "[redacted]"), nil)
}
