package catalogue

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/model"
)

// table is a list of models as it stood on one day.
//
// As text, its first line is "date DAY". Each further line is a model, and "-" stands for what is not known:
//
//	PROVIDER/MODEL WINDOW RETIRES RATES [ABOVE:RATES]...
//
// RATES is INPUT/CACHED_INPUT/CACHE_WRITE/OUTPUT, in US dollars per million tokens. Each ABOVE:RATES is a tier.
type table struct {
	date    time.Time
	entries map[string]Entry // by name
}

const unknown = "-"

func parseTable(text string) (table, error) {
	head, body, _ := strings.Cut(text, "\n")
	date, err := time.Parse("date "+time.DateOnly, strings.TrimSpace(head))
	if err != nil {
		return table{}, errors.New("line 1 is not its date")
	}
	t := table{date: date, entries: make(map[string]Entry, strings.Count(body, "\n"))}
	number := 1
	for line := range strings.Lines(body) {
		number++
		e, err := parseEntry(strings.Fields(line))
		if err != nil {
			return table{}, fmt.Errorf("line %d: %w", number, err)
		}
		t.entries[e.Name] = e
	}
	return t, nil
}

func parseEntry(fields []string) (e Entry, err error) {
	if len(fields) < 4 {
		return e, errors.New("a model needs a name, a window, a date and a price")
	}
	e.Name = fields[0]
	window, retires, prices := fields[1], fields[2], fields[3:]
	if window != unknown {
		e.Window, err = strconv.Atoi(window)
	}
	if err == nil && retires != unknown {
		e.Retires, err = time.Parse(time.DateOnly, retires)
	}
	if err == nil && prices[0] != unknown {
		e.Price, err = parsePrice(prices)
	}
	return e, err
}

func parsePrice(fields []string) (*model.Price, error) {
	base, err := parseRates(fields[0])
	if err != nil {
		return nil, err
	}
	var tiers []model.Tier
	for _, field := range fields[1:] {
		above, rates, _ := strings.Cut(field, ":")
		tier, err := parseRates(rates)
		if err == nil {
			tier.Above, err = strconv.Atoi(above)
		}
		if err != nil {
			return nil, err
		}
		tiers = append(tiers, tier)
	}
	return priceOf(base, tiers), nil
}

func priceOf(base model.Tier, tiers []model.Tier) *model.Price {
	return &model.Price{
		Input: base.Input, CachedInput: base.CachedInput, CacheWrite: base.CacheWrite, Output: base.Output,
		Tiers: tiers,
	}
}

func parseRates(text string) (t model.Tier, err error) {
	rest := text
	for _, rate := range []*float64{&t.Input, &t.CachedInput, &t.CacheWrite, &t.Output} {
		var number string
		number, rest, _ = strings.Cut(rest, "/")
		*rate, err = strconv.ParseFloat(number, 64)
		if err != nil || !plausible(*rate) {
			return t, fmt.Errorf("%.40q is not four prices", text)
		}
	}
	return t, nil
}

// plausible reports whether a number can be a price of a million tokens. NaN cannot.
func plausible(rate float64) bool { return rate >= 0 && rate < 1e5 }

// tidy drops the noise that arithmetic leaves in a price, as in 0.39999999999999997.
func tidy(rate float64) float64 { return math.Round(rate*1e9) / 1e9 }

func (t table) String() string {
	var text strings.Builder
	fmt.Fprintln(&text, "date", t.date.Format(time.DateOnly))
	for _, e := range byName(t.entries) {
		window, retires, price := unknown, unknown, unknown
		if e.Window > 0 {
			window = strconv.Itoa(e.Window)
		}
		if !e.Retires.IsZero() {
			retires = e.Retires.Format(time.DateOnly)
		}
		if e.Price != nil {
			price = formatPrice(e.Price)
		}
		fmt.Fprintln(&text, e.Name, window, retires, price)
	}
	return text.String()
}

func formatPrice(p *model.Price) string {
	text := fmt.Sprintf("%g/%g/%g/%g", p.Input, p.CachedInput, p.CacheWrite, p.Output)
	for _, t := range p.Tiers {
		text += fmt.Sprintf(" %d:%g/%g/%g/%g", t.Above, t.Input, t.CachedInput, t.CacheWrite, t.Output)
	}
	return text
}
