package provider

import "testing"

func TestTheCatalogueFillsInWhatTheSettingsLeaveOut(t *testing.T) {
	if info := (Config{Provider: "anthropic", Model: "claude-sonnet-5"}).info(); info.Price == nil || info.ContextWindow != 1_000_000 {
		t.Errorf("with no settings: %+v", info)
	}
	if info := (Config{Provider: "openai", Model: "gpt-5.4", ContextWindow: 7}).info(); info.Price == nil || info.ContextWindow != 7 {
		t.Errorf("with a window: %+v", info)
	}
	if info := (Config{Provider: "openai-compat", Model: "gpt-5.4"}).info(); info.Price != nil || info.ContextWindow != 0 {
		t.Errorf("a local model: %+v", info)
	}
}
