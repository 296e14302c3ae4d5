package model_test

import (
	"math"
	"testing"

	"github.com/troupe/troupe/model"
)

func TestALongPromptPricesTheWholeCallAtItsTier(t *testing.T) {
	price := model.Price{
		Input: 2.5, CachedInput: 0.25, Output: 15,
		Tiers: []model.Tier{{Above: 272_000, Input: 5, CachedInput: 0.5, Output: 22.5}},
	}
	for usage, want := range map[model.Usage]float64{
		{InputTokens: 272_000, OutputTokens: 1000}:         0.68 + 0.015,
		{InputTokens: 300_000, OutputTokens: 1000}:         1.5 + 0.0225,
		{InputTokens: 300_000, CachedInputTokens: 200_000}: 0.5 + 0.1,
		{InputTokens: 300_000, CacheWriteTokens: 300_000}:  1.5,
	} {
		if got := price.Cost(usage); math.Abs(got-want) > 1e-9 {
			t.Errorf("%+v costs %v, want %v", usage, got, want)
		}
	}
}
