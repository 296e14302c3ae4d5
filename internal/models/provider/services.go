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
	routes      func(c Config, base url.URL) routes
}

// routes are the addresses of one model's server.
type routes struct {
	first wire.Route
	other *wire.Route // for a model that refuses the first
	list  *url.URL    // of its models
	key   *url.URL    // checks the key, if the list is public
}

var services = map[string]service{
	"openai": {
		baseURL: "https://api.openai.com/v1", keyVariable: "OPENAI_API_KEY", choosesAPI: true, routes: openAIRoutes,
	},
	"azure": {
		urlVariable: "AZURE_OPENAI_ENDPOINT", keyVariable: "AZURE_OPENAI_API_KEY", keyHeader: "Api-Key",
		choosesAPI: true, routes: azureRoutes,
	},
	"anthropic": {
		baseURL: "https://api.anthropic.com", keyVariable: "ANTHROPIC_API_KEY", keyHeader: "X-Api-Key",
		routes: anthropicRoutes,
	},
	"gemini": {
		baseURL: "https://generativelanguage.googleapis.com", keyVariable: "GEMINI_API_KEY", keyHeader: "X-Goog-Api-Key",
		routes: geminiRoutes,
	},
	"ollama": {baseURL: "http://127.0.0.1:11434", urlVariable: "OLLAMA_HOST", routes: ollamaRoutes},
	"openrouter": {
		baseURL: "https://openrouter.ai/api/v1", keyVariable: "OPENROUTER_API_KEY", routes: openRouterRoutes,
	},
	"openai-compat": {choosesAPI: true, routes: openAIRoutes},
}

func openAISettings(c Config) openai.Settings {
	s := openai.Settings{Model: c.Model, ReasoningEffort: c.ReasoningEffort, MaxTokensField: c.MaxTokensField}
	switch {
	case c.Provider == "azure" && c.APIVersion != "":
		s.Dialect = openai.DatedAzure
	case c.Provider == "azure", c.Provider == "openai":
		s.Dialect = openai.Official
	case c.Provider == "openrouter":
		s.Dialect = openai.OpenRouter
	}
	return s
}

// chooseAPI returns the API that the settings name. If they name none, it returns both, with the likelier
// first. Chat is the likelier unless the model's name says otherwise, since every server has it.
func chooseAPI(c Config, chatURL, responsesURL, listURL *url.URL) routes {
	chat := wire.Route{Format: openai.Chat(openAISettings(c)), URL: chatURL}
	responses := wire.Route{Format: openai.Responses(openAISettings(c)), URL: responsesURL}
	writtenForChat := len(c.ExtraBody) > 0 || c.MaxTokensField != ""
	switch {
	case c.API == "chat":
		return routes{first: chat, list: listURL}
	case c.API == "responses":
		return routes{first: responses, list: listURL}
	case c.Provider != "openai-compat" && !writtenForChat && openai.NeedsResponses(c.Model):
		return routes{first: responses, other: &chat, list: listURL}
	}
	return routes{first: chat, other: &responses, list: listURL}
}

func openAIRoutes(c Config, base url.URL) routes {
	base = trim(base, "/chat/completions", "/responses")
	return chooseAPI(c, join(base, "/chat/completions"), join(base, "/responses"), join(base, "/models"))
}

func openRouterRoutes(c Config, base url.URL) routes {
	base = trim(base, "/chat/completions")
	chat := wire.Route{Format: openai.Chat(openAISettings(c)), URL: join(base, "/chat/completions")}
	return routes{first: chat, list: join(base, "/models"), key: join(base, "/key")}
}

func azureRoutes(c Config, base url.URL) routes {
	const firstWithResponses = "2025-03-01"
	base.Path, _, _ = strings.Cut(base.Path+"/", "/openai/")
	base.Path = strings.TrimSuffix(base.Path, "/") + "/openai"
	c.APIVersion = cmp.Or(c.APIVersion, base.Query().Get("api-version"))
	if c.APIVersion == "" {
		return chooseAPI(c, join(base, "/v1/chat/completions"), join(base, "/v1/responses"), join(base, "/v1/models"))
	}
	base = withQuery(base, "api-version", c.APIVersion)
	responses := join(base, "/responses")
	if c.API == "" && c.APIVersion < firstWithResponses {
		responses = join(base, "/v1/responses")
		responses.RawQuery = ""
	}
	return chooseAPI(c, join(base, "/deployments/"+c.Model+"/chat/completions"), responses, join(base, "/models"))
}

func anthropicRoutes(c Config, base url.URL) routes {
	base = trim(base, "/messages", "/v1")
	format := anthropic.Format{Model: c.Model, ReasoningEffort: c.ReasoningEffort, DefaultCap: c.defaultCap}
	return routes{first: wire.Route{Format: format, URL: join(base, "/v1/messages")}, list: join(base, "/v1/models")}
}

func geminiRoutes(c Config, base url.URL) routes {
	base = trim(base, "/models")
	if !strings.HasPrefix(path.Base(base.Path), "v1") {
		base.Path += "/v1beta"
	}
	format := gemini.Format{Model: strings.TrimPrefix(c.Model, "models/"), ReasoningEffort: c.ReasoningEffort}
	post := join(withQuery(base, "alt", "sse"), "/models/"+format.Model+":streamGenerateContent")
	return routes{first: wire.Route{Format: format, URL: post}, list: join(base, "/models")}
}

func ollamaRoutes(c Config, base url.URL) routes {
	base = trim(base, "/chat", "/api", "/v1")
	format := ollama.Format{Model: c.Model, ContextWindow: c.ContextWindow, ReasoningEffort: c.ReasoningEffort}
	return routes{first: wire.Route{Format: format, URL: join(base, "/api/chat")}, list: join(base, "/api/tags")}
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
