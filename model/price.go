package model

import "cmp"

// Price is in US dollars per million tokens. A zero CachedInput or CacheWrite means the price of Input.
type Price struct {
	Input       float64
	CachedInput float64
	CacheWrite  float64
	Output      float64
	// Tiers are the prices of long prompts, in ascending order of Above.
	Tiers []Tier
}

// Tier replaces a Price for a whole call, output included, whose input has more than Above tokens.
type Tier struct {
	Above       int
	Input       float64
	CachedInput float64
	CacheWrite  float64
	Output      float64
}

// At returns the rates for a call with so many input tokens. None of them is left to a default.
func (p Price) At(inputTokens int) Tier {
	rates := Tier{Input: p.Input, CachedInput: p.CachedInput, CacheWrite: p.CacheWrite, Output: p.Output}
	for _, tier := range p.Tiers {
		if inputTokens > tier.Above {
			rates = tier
		}
	}
	rates.CachedInput = cmp.Or(rates.CachedInput, rates.Input)
	rates.CacheWrite = cmp.Or(rates.CacheWrite, rates.Input)
	return rates
}

// Cost returns what one call costs, in US dollars. Tiers make it wrong for the sum of several.
func (p Price) Cost(u Usage) float64 {
	rates := p.At(u.InputTokens)
	fresh := max(0, u.InputTokens-u.CachedInputTokens-u.CacheWriteTokens)
	return (float64(fresh)*rates.Input +
		float64(u.CachedInputTokens)*rates.CachedInput +
		float64(u.CacheWriteTokens)*rates.CacheWrite +
		float64(u.OutputTokens)*rates.Output) / 1e6
}

// SearchPrice is what Anthropic and OpenAI charge for one of their own web searches, in US dollars.
const SearchPrice = 0.01
