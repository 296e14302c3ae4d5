package provider

import (
	"testing"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/troupe/troupe/model"
)

func TestCachePricesAreReadWhicheverFieldHoldsThem(t *testing.T) {
	for cached, want := range map[[2]float64]model.Price{
		{5, 0.4}:  {Input: 4, Output: 20, CacheWrite: 5, CachedInput: 0.4},
		{0.4, 20}: {Input: 4, Output: 20, CachedInput: 0.4},
		{0, 0}:    {Input: 4, Output: 20},
	} {
		got := priceOf(catwalk.Model{CostPer1MIn: 4, CostPer1MOut: 20, CostPer1MInCached: cached[0], CostPer1MOutCached: cached[1]})
		if got.At(0) != want.At(0) {
			t.Errorf("%v: got %+v, want %+v", cached, *got, want)
		}
	}
}

func TestTheCatalogueFillsInWhatTheSettingsLeaveOut(t *testing.T) {
	for name, provider := range map[string]string{
		"gpt-4.1": "openai", "gpt-4.1-2025-04-14": "openai", "gemini-2.5-flash": "gemini", "models/gemini-2.5-flash": "gemini",
		"claude-sonnet-4-5": "anthropic", "claude-sonnet-4-5-20250929": "anthropic", "claude-haiku-4-5": "anthropic",
	} {
		if info := (Config{Provider: provider, Model: name, ContextWindow: 7}).info(); info.Price == nil || info.ContextWindow != 7 {
			t.Errorf("%s: %+v", name, info)
		}
	}
	if info := (Config{Provider: "openai-compat", Model: "gpt-5"}).info(); info.Price != nil || info.ContextWindow != 0 {
		t.Errorf("a local model: %+v", info)
	}
}

func BenchmarkReadCatalogue(b *testing.B) {
	for b.Loop() {
		embedded.GetAll()
	}
}
