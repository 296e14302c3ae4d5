package provider

import (
	"cmp"

	"github.com/troupe/troupe/model"
)

func hosted(provider string) bool { return KeyVariable(provider) != "" }

// longestReplies has the most tokens that any model of a provider writes in one reply.
var longestReplies = map[string]int{"openai": 128_000, "azure": 128_000, "gemini": 65_536}

// info describes the model. The catalogue fills in what the settings of a hosted one leave out.
func (c Config) info() model.Info {
	info := model.Info{
		Name: c.Name, Provider: c.Provider, ID: c.Model,
		MaxTokens: c.MaxTokens, ContextWindow: c.ContextWindow, Price: c.Price,
	}
	if hosted(c.Provider) {
		known, _ := c.Catalogue.Find(c.Provider, c.Model)
		info.LongestReply = longestReplies[c.Provider]
		info.ContextWindow = cmp.Or(c.ContextWindow, known.Window)
		info.Price = c.Catalogue.Price(c.Provider, c.Model, c.Price)
	}
	return info
}
