package catalogue

import (
	"cmp"

	"github.com/troupe/troupe/model"
)

// Price returns what a model costs, given what its settings say, which may be nil.
// What they leave out keeps the ratio to their input or output price that it has in the catalogue.
func (c *Catalogue) Price(provider, id string, given *model.Price) *model.Price {
	known, _ := c.Find(provider, id)
	if given == nil {
		return known.Price
	}
	listed := known.Price
	if listed == nil || listed.Input == 0 || listed.Output == 0 {
		listed = usualRatios(provider)
	}

	price := *given
	price.CachedInput = cmp.Or(price.CachedInput, tidy(listed.CachedInput*price.Input/listed.Input))
	price.CacheWrite = cmp.Or(price.CacheWrite, tidy(listed.CacheWrite*price.Input/listed.Input))
	if price.Tiers != nil {
		return &price
	}
	for _, tier := range listed.Tiers {
		inputRise := tier.Input / listed.Input
		price.Tiers = append(price.Tiers, model.Tier{
			Above:       tier.Above,
			Input:       tidy(price.Input * inputRise),
			CachedInput: tidy(price.CachedInput * inputRise),
			CacheWrite:  tidy(price.CacheWrite * inputRise),
			Output:      tidy(price.Output * tier.Output / listed.Output),
		})
	}
	return &price
}

// usualRatios returns what a provider charges for its cache, as shares of the input price,
// for a model that the catalogue lacks.
func usualRatios(provider string) *model.Price {
	ratios := &model.Price{Input: 1, Output: 1}
	switch provider {
	case "anthropic", "openai", "azure":
		ratios.CachedInput, ratios.CacheWrite = 0.1, 1.25
	case "gemini":
		ratios.CachedInput = 0.1
	}
	return ratios
}
