package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/models/provider/anthropic"
	"github.com/troupe/troupe/internal/models/provider/ollama"
	"github.com/troupe/troupe/internal/models/provider/script"
	"github.com/troupe/troupe/internal/models/provider/wire"
	"github.com/troupe/troupe/model"
)

// FixedText is all that the fixed model says.
const FixedText = "This is the fixed model. It answers at once, offline, and calls no tools."

// Names lists the providers.
func Names() []string {
	return []string{
		"openai", "azure", "anthropic", "gemini", "ollama", "openrouter", "openai-compat",
		"script", "fixed", "sampling",
	}
}

// KeyVariable returns the environment variable that usually holds a provider's key, or "" if it needs none.
func KeyVariable(provider string) string { return services[provider].keyVariable }

// URLVariable returns the environment variable that may hold a provider's address, or "".
func URLVariable(provider string) string { return services[provider].urlVariable }

// New returns the model that c describes. It makes no request.
func New(c Config) (model.Model, error) {
	c.Name = cmp.Or(c.Name, strings.TrimSuffix(c.Provider+"/"+c.Model, "/"))
	free := model.Info{
		Name: c.Name, Provider: c.Provider, ID: cmp.Or(c.Model, c.Provider),
		ContextWindow: c.ContextWindow, Price: cmp.Or(c.Price, &model.Price{}),
	}
	switch c.Provider {
	case "script":
		return script.New(free, c.Replies)
	case "fixed":
		return script.New(free, []script.Reply{{Text: FixedText}})
	case "sampling":
		return caller{free, model.AskCallerWithin(c.IdleTimeout)}, nil
	}
	s, ok := services[c.Provider]
	if !ok {
		return nil, fmt.Errorf("there is no provider %q: use one of %s", c.Provider, strings.Join(Names(), ", "))
	}
	return newClient(c, s)
}

// caller stands for the MCP caller's model.
type caller struct {
	info model.Info
	ask  model.AskCallerWithin
}

func (c caller) Info() model.Info { return c.info }

func (c caller) Complete(context.Context, *model.Request) (*model.Reply, error) {
	return nil, c.ask
}

func newClient(c Config, s service) (model.Model, error) {
	if err := c.validate(s); err != nil {
		return nil, err
	}
	extra, err := c.takeExtraBody()
	if err != nil {
		return nil, err
	}
	if c.Provider == "ollama" {
		c.ContextWindow = cmp.Or(c.ContextWindow, ollama.DefaultContextWindow)
	}
	if c.Provider == "anthropic" && c.MaxTokens == 0 {
		c.defaultCap = anthropic.DefaultMaxTokens(c.Model, c.ContextWindow)
		c.MaxTokens = c.defaultCap
	}
	base, err := baseURL(c, s)
	if err != nil {
		return nil, err
	}
	header, err := headers(c, s, base)
	if err != nil {
		return nil, err
	}
	routes := s.routes(c, base)
	history := routes.first.Format.Rules().History
	if _, isSet := extra[history]; isSet {
		return nil, fmt.Errorf("extra_body cannot set %s, which holds the conversation", history)
	}
	info := func() model.Info {
		info := c.info()
		info.Host = base.Hostname()
		return info
	}
	return wire.NewClient(routes.first, wire.Options{
		Name: c.Name, Info: sync.OnceValue(info),
		Other: routes.other, ListURL: routes.list, KeyURL: routes.key, Header: header, Extra: extra,
		Temperature: c.Temperature, MaxTokens: c.MaxTokens, ReasoningEffort: c.ReasoningEffort,
		MaxInFlight: c.MaxInFlight, IdleTimeout: c.IdleTimeout,
	}), nil
}

func (c Config) validate(s service) error {
	switch t := c.Temperature; {
	case c.Model == "":
		return fmt.Errorf("%s needs the name of a model: set model, or write %[1]s/MODEL", c.Provider)
	case c.API != "" && !s.choosesAPI:
		return fmt.Errorf("api is for openai, azure and openai-compat; remove it for %s", c.Provider)
	case !slices.Contains([]string{"", "chat", "responses"}, c.API):
		return fmt.Errorf("api is %q: use chat or responses", c.API)
	case min(c.ContextWindow, c.MaxTokens, c.MaxInFlight) < 0 || c.IdleTimeout < 0 || t != nil && *t < 0:
		return errors.New("context_window, max_tokens, max_in_flight, idle_timeout and temperature cannot be negative")
	}
	return nil
}

// Check reports whether a model's server answers and takes its key. It spends no tokens.
// A model with no server is always well. An [UnlistedError] is only a warning.
func Check(ctx context.Context, m model.Model) error {
	client, ok := m.(*wire.Client)
	if !ok {
		return nil
	}
	pages, whole, err := client.List(ctx)
	if err != nil {
		return err
	}
	switch info := client.Info(); {
	case info.Provider == "ollama" && !ollama.Lists(pages[0], info.ID):
		return wire.Fail(model.Permanent, "Ollama has no model %s: run `ollama pull %[1]s`", info.ID)
	case info.Provider == "ollama", info.Provider == "azure", !whole: // Azure lists models, not deployments
		return nil
	default:
		return checkListed(pages, info)
	}
}
