package catalogue

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/model"
)

// Sources returns where Update reads by default: LiteLLM's list, which has OpenAI, Azure, Anthropic
// and Gemini, and OpenRouter's own.
func Sources() []string {
	return []string{
		"https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json",
		"https://openrouter.ai/api/v1/models",
	}
}

// readList returns the models of a list in either source's format. It skips those that
// make no sense, so that one odd entry among thousands does not stop every update.
func readList(data []byte) (entries []Entry, skipped []Skipped, _ error) {
	if !json.Valid(data) {
		return nil, nil, errors.New("it is not JSON, or it is cut short")
	}
	var listed []Entry
	if list := gjson.ParseBytes(data); list.Get("data").IsArray() {
		listed = readOpenRouter(list.Get("data"))
	} else {
		listed, skipped = readLiteLLM(list)
	}
	legalName := regexp.MustCompile(`^[a-z]+/[[:graph:]]{1,200}$`)
	for _, e := range listed {
		switch {
		case !legalName.MatchString(e.Name):
			skipped = append(skipped, Skipped{e.Name, "its name is not 1 to 200 visible ASCII characters"})
		case e.Price == nil:
			skipped = append(skipped, Skipped{e.Name, "its price is missing, zero or out of range"})
		default:
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 {
		return nil, nil, errors.New("it prices no model in LiteLLM's format or in OpenRouter's")
	}
	return entries, skipped, nil
}

// readLiteLLM passes over what troupe has no use for, and reports only the rows that it cannot tell about.
func readLiteLLM(list gjson.Result) (entries []Entry, skipped []Skipped) {
	tierField := regexp.MustCompile(`^input_cost_per_token(_above_(\d{1,5})k_tokens)$`)
	for key, m := range list.ForEach {
		provider := m.Get("litellm_provider").Str
		id := strings.TrimPrefix(key.Str, provider+"/")
		switch {
		case provider == "":
			skipped = append(skipped, Skipped{key.Str, "it has no litellm_provider"})
			continue
		case !slices.Contains([]string{"openai", "azure", "anthropic", "gemini"}, provider):
			continue
		case m.Get("mode").Str == "":
			skipped = append(skipped, Skipped{provider + "/" + id, "it has no mode"})
			continue
		case !slices.Contains([]string{"chat", "responses"}, m.Get("mode").Str):
			continue
		case strings.ContainsAny(id, "/:"): // the price in one region, or of a fine-tuned model
			continue
		}
		rates := func(suffix string) model.Tier {
			return model.Tier{
				Input:       perMillion(m.Get("input_cost_per_token" + suffix)),
				CachedInput: perMillion(m.Get("cache_read_input_token_cost" + suffix)),
				CacheWrite:  perMillion(m.Get("cache_creation_input_token_cost" + suffix)),
				Output:      perMillion(m.Get("output_cost_per_token" + suffix)),
			}
		}
		var tiers []model.Tier
		for field := range m.ForEach {
			if match := tierField.FindStringSubmatch(field.Str); match != nil {
				thousands, _ := strconv.Atoi(match[2]) // the pattern allows only digits
				tier := rates(match[1])
				tier.Above = thousands * 1000
				tiers = append(tiers, tier)
			}
		}
		entries = append(entries, Entry{
			Name:    provider + "/" + id,
			Window:  tokens(m.Get("max_input_tokens")),
			Price:   listedPrice(rates(""), tiers),
			Retires: day(m.Get("deprecation_date")),
		})
	}
	return entries, skipped
}

func readOpenRouter(list gjson.Result) (entries []Entry) {
	rates := func(pricing gjson.Result) model.Tier {
		return model.Tier{
			Above:       tokens(pricing.Get("min_prompt_tokens")),
			Input:       perMillion(pricing.Get("prompt")),
			CachedInput: perMillion(pricing.Get("input_cache_read")),
			CacheWrite:  perMillion(pricing.Get("input_cache_write")),
			Output:      perMillion(pricing.Get("completion")),
		}
	}
	for _, m := range list.ForEach {
		var tiers []model.Tier
		for _, override := range m.Get("pricing.overrides").Array() {
			if tier := rates(override); tier.Above > 0 { // others depend on the time of day
				tiers = append(tiers, tier)
			}
		}
		e := Entry{
			Name:    "openrouter/" + m.Get("id").Str,
			Window:  tokens(m.Get("context_length")),
			Price:   listedPrice(rates(m.Get("pricing")), tiers),
			Retires: day(m.Get("expiration_date")),
		}
		if strings.HasSuffix(e.Name, ":free") {
			e.Price = new(model.Price)
		}
		entries = append(entries, e)
	}
	return entries
}

// listedPrice returns a source's price, or nil if it is none. Sources write zero, or -1, for a price
// that they do not know. A tier states only the rates that it changes.
func listedPrice(base model.Tier, tiers []model.Tier) *model.Price {
	slices.SortFunc(tiers, func(a, b model.Tier) int { return cmp.Compare(a.Above, b.Above) })
	for i := range tiers {
		t := &tiers[i]
		t.Input = cmp.Or(t.Input, base.Input)
		t.CachedInput = cmp.Or(t.CachedInput, base.CachedInput)
		t.CacheWrite = cmp.Or(t.CacheWrite, base.CacheWrite)
		t.Output = cmp.Or(t.Output, base.Output)
	}
	for _, t := range append([]model.Tier{base}, tiers...) {
		allPlausible := plausible(t.Input) && plausible(t.CachedInput) && plausible(t.CacheWrite) && plausible(t.Output)
		if !allPlausible || t.Input == 0 || t.Output == 0 {
			return nil
		}
	}
	return priceOf(base, tiers)
}

// perMillion reads a price per token, written as a number or as a string.
func perMillion(price gjson.Result) float64 { return tidy(price.Float() * 1e6) }

func tokens(count gjson.Result) int { return int(min(max(count.Int(), 0), 1<<30)) }

// day reads a date. It is zero for anything else.
func day(date gjson.Result) time.Time {
	t, _ := time.Parse(time.DateOnly, date.Str)
	return t
}
