package provider

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/troupe/troupe/internal/models/provider/anthropic"
	"github.com/troupe/troupe/internal/models/provider/gemini"
	"github.com/troupe/troupe/internal/models/provider/ollama"
	"github.com/troupe/troupe/internal/models/provider/openai"
	"github.com/troupe/troupe/internal/models/provider/wire"
)

// service is a provider that is reached over HTTP.
type service struct {
	baseURL     string
	urlVariable string
	keyVariable string // empty if it needs no key
	keyHeader   string // empty for a bearer token
	choosesAPI  bool
	// route returns the format, where requests go, and where the models are listed.
	route func(c Config, base url.URL) (format wire.Format, post, list *url.URL)
}

var services = map[string]service{
	"openai": {
		baseURL: "https://api.openai.com/v1", keyVariable: "OPENAI_API_KEY", choosesAPI: true, route: routeOpenAI,
	},
	"azure": {
		urlVariable: "AZURE_OPENAI_ENDPOINT", keyVariable: "AZURE_OPENAI_API_KEY", keyHeader: "Api-Key", choosesAPI: true, route: routeAzure,
	},
	"anthropic": {
		baseURL: "https://api.anthropic.com", keyVariable: "ANTHROPIC_API_KEY", keyHeader: "X-Api-Key", route: routeAnthropic,
	},
	"gemini": {
		baseURL: "https://generativelanguage.googleapis.com", keyVariable: "GEMINI_API_KEY", keyHeader: "X-Goog-Api-Key", route: routeGemini,
	},
	"ollama":        {baseURL: "http://127.0.0.1:11434", urlVariable: "OLLAMA_HOST", route: routeOllama},
	"openrouter":    {baseURL: "https://openrouter.ai/api/v1", keyVariable: "OPENROUTER_API_KEY", route: routeOpenAI},
	"openai-compat": {choosesAPI: true, route: routeOpenAI},
}

func openAIFormat(c Config) (format wire.Format, endpoint string) {
	s := openai.Settings{Model: c.Model, ReasoningEffort: c.ReasoningEffort, MaxTokensField: c.MaxTokensField}
	switch {
	case c.Provider == "azure" && c.APIVersion != "":
		s.Dialect = openai.DatedAzure
	case c.Provider == "azure", c.Provider == "openai":
		s.Dialect = openai.Official
	case c.Provider == "openrouter":
		s.Dialect = openai.OpenRouter
	}
	if c.API == "responses" {
		return openai.Responses(s), "/responses"
	}
	return openai.Chat(s), "/chat/completions"
}

func routeOpenAI(c Config, base url.URL) (wire.Format, *url.URL, *url.URL) {
	format, endpoint := openAIFormat(c)
	base = trim(base, "/chat/completions", "/responses")
	return format, join(base, endpoint), join(base, "/models")
}

func routeAzure(c Config, base url.URL) (wire.Format, *url.URL, *url.URL) {
	base.Path, _, _ = strings.Cut(base.Path+"/", "/openai/")
	base.Path = strings.TrimSuffix(base.Path, "/")
	c.APIVersion = cmp.Or(c.APIVersion, base.Query().Get("api-version"))
	format, endpoint := openAIFormat(c)
	if c.APIVersion == "" {
		return format, join(base, "/openai/v1"+endpoint), join(base, "/openai/v1/models")
	}
	if c.API != "responses" {
		endpoint = "/deployments/" + c.Model + endpoint
	}
	base = withQuery(base, "api-version", c.APIVersion)
	return format, join(base, "/openai"+endpoint), join(base, "/openai/models")
}

func routeAnthropic(c Config, base url.URL) (wire.Format, *url.URL, *url.URL) {
	base = trim(base, "/messages", "/v1")
	return anthropic.Format{Model: c.Model, ReasoningEffort: c.ReasoningEffort}, join(base, "/v1/messages"), join(base, "/v1/models")
}

func routeGemini(c Config, base url.URL) (wire.Format, *url.URL, *url.URL) {
	if base = trim(base, "/models"); !strings.HasPrefix(path.Base(base.Path), "v1") {
		base.Path += "/v1beta"
	}
	name := strings.TrimPrefix(c.Model, "models/")
	post := join(withQuery(base, "alt", "sse"), "/models/"+name+":streamGenerateContent")
	return gemini.Format{Model: name, ReasoningEffort: c.ReasoningEffort}, post, join(base, "/models")
}

func routeOllama(c Config, base url.URL) (wire.Format, *url.URL, *url.URL) {
	base = trim(base, "/chat", "/api", "/v1")
	format := ollama.Format{Model: c.Model, ContextWindow: c.ContextWindow, ReasoningEffort: c.ReasoningEffort}
	return format, join(base, "/api/chat"), join(base, "/api/tags")
}

// trim removes endings that people paste along with a base URL.
func trim(u url.URL, endings ...string) url.URL {
	for _, ending := range endings {
		u.Path = strings.TrimSuffix(u.Path, ending)
	}
	return u
}

func join(u url.URL, ending string) *url.URL {
	u.Path += ending
	return &u
}

func withQuery(u url.URL, key, value string) url.URL {
	query := u.Query()
	query.Set(key, value)
	u.RawQuery = query.Encode()
	return u
}
