package provider_test

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/window"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/puppet"
	"github.com/troupe/troupe/model"
)

var note = puppet.Script{Tool: "read", Arguments: `{"path":"notes.txt"}`, Answer: "The note is read.", ContextSize: 2048}

func onEachAPI(t *testing.T, baseURL string, test func(*testing.T, model.Model)) {
	for _, c := range []provider.Config{
		{Name: "chat", Provider: "openai-compat"},
		{Name: "responses", Provider: "openai-compat", API: "responses"},
		{Name: "messages", Provider: "anthropic", APIKey: "unused"},
	} {
		c.Model, c.BaseURL = puppet.Model, baseURL
		t.Run(c.Name, func(t *testing.T) { test(t, open(t, c)) })
	}
}

func callAndAnswer(t *testing.T, m model.Model) (first, second model.Usage) {
	if err := provider.Check(t.Context(), m); err != nil {
		t.Error(err)
	}
	req := ask("Read the note.")
	req.Messages = append([]*model.Message{user(model.Text("Hello.")), {Role: model.Assistant, Parts: []model.Part{model.Text("Hello.")}}}, req.Messages...)
	called := complete(t, m, req)
	equal(t, summary(called), `read{"path":"notes.txt"} | end`)
	extend(req, m.Info().Name, called, model.Text("Buy milk."))
	answered := complete(t, m, req)
	equal(t, summary(answered), "The note is read. | end")
	equal(t, len(called.Warnings)+len(answered.Warnings), 0)
	if called.Usage.OutputTokens == 0 || answered.Usage.InputTokens <= called.Usage.InputTokens {
		t.Errorf("usage went from %+v to %+v", called.Usage, answered.Usage)
	}
	return called.Usage, answered.Usage
}

func tooLong() *model.Request { return ask(strings.Repeat("word ", 12000)) }

func TestLlamaCppCallsCachesAndOverflows(t *testing.T) {
	t.Parallel()
	onEachAPI(t, puppet.Llama(t, note), func(t *testing.T, m model.Model) {
		first, second := callAndAnswer(t, m)
		if second.CachedInputTokens*100 < first.InputTokens*95 {
			t.Errorf("%d of the first prompt's %d tokens were cached", second.CachedInputTokens, first.InputTokens)
		}
		_ = failure(t, m, tooLong(), model.Overflow)
		equal(t, m.Info().ContextWindow, note.ContextSize)
	})
}

func TestOllamaCallsAndNeverCutsUnnoticed(t *testing.T) {
	t.Parallel()
	baseURL := puppet.Ollama(t, note)
	onEachAPI(t, baseURL, func(t *testing.T, m model.Model) {
		callAndAnswer(t, m)
		if req := tooLong(); !window.WasCut(req, m.Info(), complete(t, m, req).Usage) {
			t.Error("a prompt was cut unnoticed")
		}
	})
	native := provider.Config{Provider: "ollama", Model: puppet.Model, BaseURL: baseURL, ContextWindow: 4096}
	m := open(t, native)
	callAndAnswer(t, m)
	if reply := complete(t, m, ask(strings.Repeat("x", 3000))); reply.Usage.InputTokens < 3000 {
		t.Errorf("context_window did not raise the server's: it counted %d tokens", reply.Usage.InputTokens)
	}
	_ = failure(t, m, tooLong(), model.Overflow)

	native.Model = "absent"
	if err := provider.Check(t.Context(), open(t, native)); err == nil || !strings.Contains(err.Error(), "ollama pull absent") {
		t.Errorf("a missing model: %v", err)
	}
}
