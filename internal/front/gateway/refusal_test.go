package gateway_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/wiretest"
	"github.com/troupe/troupe/model"
)

func refuses(message string) wiretest.Answer {
	return wiretest.Answer{Status: 400, Body: `{"error":{"message":` + encoded(message) + `}}`}
}

func TestAConversationGoesOnWithoutSignaturesThatAreRefused(t *testing.T) {
	bothWays(t, func(t *testing.T, streamed bool) {
		s := wiretest.NewServer(t, wiretest.Anthropic, func(body []byte) wiretest.Answer {
			if bytes.Contains(body, []byte(`"signature"`)) {
				return refuses("messages.1.content.0: Invalid `signature` in `thinking` block")
			} else if bytes.Contains(body, []byte("tool_result")) {
				return wiretest.Answer{Text: "done"}
			}
			return callsTwice
		})
		r, p := newRig(t, loop.Agent{}, must(provider.New(s.Config()))), forcing()
		p.ToolChoice = params{}.ToolChoice
		first := must(r.complete(streamed, p)).Choices[0].Message
		p.Messages = append(p.Messages, first.ToParam(), openai.ToolMessage("x", first.ToolCalls[0].ID), openai.ToolMessage("y", first.ToolCalls[1].ID))
		equal(t, must(r.complete(streamed, p, noRetries)).Choices[0].Message.Content, "done")
		equal(t, len(s.Requests()), 3)
	})
}

func TestNoToolIsLeftOutUnasked(t *testing.T) {
	m, s := served(t, wiretest.Anthropic, "test", refuses("tools.1.custom.input_schema: JSON schema is invalid"))
	r, p := newRig(t, loop.Agent{}, m), forcing()
	p.ToolChoice = params{}.ToolChoice
	_, err := r.complete(false, p)
	expectError(t, err, 400, "unsupported_parameter", "mend the tool b")
	_, err = r.complete(false, p, option.WithJSONSet("tools.0.function.parameters", `{"type":"object"}`))
	expectError(t, err, 400, "unsupported_parameter", `the tool "a" cannot be sent`)
	_, err = r.complete(false, chat("smart"), option.WithJSONSet("functions", json.RawMessage(`[{"name":"a"}]`)))
	expectError(t, err, 400, "invalid_request", "send them as tools")
	equal(t, len(s.Requests()), 1)
}

func TestARunThatNeedsARetrySaysHowItGoesOn(t *testing.T) {
	for pause, want := range map[time.Duration]string{time.Millisecond: "/resume goes on from there", time.Hour: "goes on by itself at"} {
		r := newRig(t, loop.Agent{}, speaks("smart", &model.Error{Fault: model.Transient, Message: "busy", RetryAfter: pause}))
		_, err := r.complete(false, chat("agent/helper"))
		expectError(t, err, 502, "run_retry_required", want)
	}
}
