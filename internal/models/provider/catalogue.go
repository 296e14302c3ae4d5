package provider

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/troupe/troupe/model"
)

// listing is what the catalogue knows of a model.
type listing struct {
	price  *model.Price
	window int
}

// catalogue holds the hosted providers' models by PROVIDER/MODEL. It takes
// milliseconds to read, so only a model that needs it does.
var catalogue = sync.OnceValue(func() map[string]listing {
	listings := map[string]listing{}
	for _, p := range embedded.GetAll() {
		if !hosted(string(p.ID)) {
			continue
		}
		for _, m := range p.Models {
			listings[string(p.ID)+"/"+m.ID] = listing{priceOf(m), int(m.ContextWindow)}
		}
	}
	return listings
})

func hosted(provider string) bool { return KeyVariable(provider) != "" }

// priceOf reads the catalogue's two cache prices by their size. It means "in" as writing
// and "out" as reading, but not every entry keeps to that.
func priceOf(m catwalk.Model) *model.Price {
	if m.CostPer1MIn < 0 || m.CostPer1MIn+m.CostPer1MOut == 0 && !strings.HasSuffix(m.ID, ":free") {
		return nil
	}
	p := &model.Price{Input: m.CostPer1MIn, Output: m.CostPer1MOut}
	for _, cached := range []float64{m.CostPer1MInCached, m.CostPer1MOutCached} {
		if cached > 0 && cached < p.Input {
			p.CachedInput = cached
		}
	}
	if m.CostPer1MInCached > p.Input {
		p.CacheWrite = m.CostPer1MInCached
	}
	return p
}

func (c Config) info() model.Info {
	var known listing
	if hosted(c.Provider) && (c.Price == nil || c.ContextWindow == 0) {
		known = lookUp(c.Provider + "/" + strings.TrimPrefix(c.Model, "models/"))
	}
	return model.Info{
		MaxTokens: c.MaxTokens,
		Name:      c.Name, Provider: c.Provider, ID: c.Model,
		ContextWindow: cmp.Or(c.ContextWindow, known.window), Price: cmp.Or(c.Price, known.price),
	}
}

// lookUp finds a model by its name, with or without the date of its release.
func lookUp(name string) listing {
	if known, ok := catalogue()[name]; ok {
		return known
	}
	var latest string
	for listed := range catalogue() {
		if undated(listed) == undated(name) {
			latest = max(latest, listed)
		}
	}
	return catalogue()[latest]
}

func undated(name string) string {
	for _, layout := range []string{"-2006-01-02", "-20060102"} {
		if i := len(name) - len(layout); i > 0 {
			if _, err := time.Parse(layout, name[i:]); err == nil {
				return name[:i]
			}
		}
	}
	return name
}
