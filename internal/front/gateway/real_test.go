package gateway_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"

	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/puppet"
)

func TestRealServersTakeTheControls(t *testing.T) {
	script := puppet.Script{Tool: "b", Arguments: `{}`, Answer: "The note is read.", ContextSize: 2048}
	for name, url := range map[string]string{"openai-compat": puppet.Llama(t, script), "ollama": puppet.Ollama(t, script)} {
		r, p := newRig(t, loop.Agent{}, must(provider.New(provider.Config{Provider: name, Model: puppet.Model, BaseURL: url}))), forcing()
		p.Stop.OfString, p.TopP, p.Seed = openai.String(" is"), openai.Float(0.5), openai.Int(7)
		called := must(r.complete(true, p)).Choices[0].Message
		equal(t, called.ToolCalls[0].Function.Name, "b")

		p.Messages = append(p.Messages, called.ToParam(), openai.ToolMessage("Buy milk.", called.ToolCalls[0].ID))
		p.ToolChoice = params{}.ToolChoice
		stopped := must(r.complete(true, p))
		equal(t, stopped.Choices[0].Message.Content, "The note")
		p.Stop = params{}.Stop
		if whole := must(r.complete(true, p)); stopped.Usage.CompletionTokens >= whole.Usage.CompletionTokens {
			t.Errorf("%s wrote on past the stop text", name)
		}

		// Left to itself, this model writes prose.
		schema := json.RawMessage(`{"type":"object","properties":{"a":{"enum":["x"]}},"required":["a"],"additionalProperties":false}`)
		p = chat("smart")
		p.MaxTokens, p.PresencePenalty = openai.Int(200), openai.Float(0.5)
		p.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "a", Strict: openai.Bool(true), Schema: schema},
		}
		answer := must(r.complete(true, p)).Choices[0].Message.Content
		equal(t, strings.Join(strings.Fields(answer), ""), `{"a":"x"}`)
	}
}
