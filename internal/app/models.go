package app

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/model"
)

// BuiltModel is a model of the pack, or the reason why it cannot be built.
type BuiltModel struct {
	Entry *pack.Model
	Model model.Model
	Err   error
}

// AllModels builds the pack's aliases, and then any other model that an agent would use.
func (a *App) AllModels() []BuiltModel {
	entries := pack.InOrder(a.Pack.Models)
	endpoints := map[string]string{}
	for _, agent := range pack.InOrder(a.Pack.Agents) {
		ref, _ := a.modelRef(agent) // building the agent reports the error
		if all, err := a.withFallbacks(entries, ref); err == nil {
			entries = all
			endpoints[ref] = a.options.Endpoint
		}
		if ref := agent.Context.SummaryModel; ref != "" && !a.overridesModels() {
			if all, err := a.withFallbacks(entries, ref); err == nil {
				entries = all
			}
		}
	}
	built := make([]BuiltModel, len(entries))
	for i, entry := range entries {
		m, err := a.model(entry, endpoints[entry.Name])
		built[i] = BuiltModel{entry, m, err}
	}
	return built
}

// DroppedError is an alias without its credential, which its fallbacks can stand in for.
type DroppedError struct{ Alias, Cause string }

func (e *DroppedError) Error() string {
	return fmt.Sprintf("model %s is dropped: %s", e.Alias, e.Cause)
}

// UsableAliases returns the names of the pack's models that can answer outside a run, in its order.
func (a *App) UsableAliases() []string {
	var names []string
	for _, m := range pack.InOrder(a.Pack.Models) {
		if _, err := a.Models(m.Name); err == nil && m.Provider != "sampling" {
			names = append(names, m.Name)
		}
	}
	return names
}

// OwnModels is Models without those that stand for an MCP caller's, which only a run can ask.
func (a *App) OwnModels(ref string) ([]model.Model, error) {
	models, err := a.Models(ref)
	return slices.DeleteFunc(models, func(m model.Model) bool { return m.Info().Provider == "sampling" }), err
}

// Models returns an alias or PROVIDER/MODEL and then its fallbacks, less those that lack a credential.
func (a *App) Models(ref string) ([]model.Model, error) { return a.modelChain(ref, "") }

// agentModels applies --model and --endpoint to what an agent names.
func (a *App) agentModels(agent *pack.Agent) ([]model.Model, error) {
	if a.options.EveryModel != nil {
		return []model.Model{a.options.EveryModel}, nil
	}
	ref, err := a.modelRef(agent)
	if err != nil {
		return nil, err
	}
	return a.modelChain(ref, a.options.Endpoint)
}

// summariser returns the model that an agent names for its summaries, or nil. The agent may be nil.
// Whoever has chosen another model or endpoint does not expect the conversation to go to this one.
func (a *App) summariser(agent *pack.Agent) (model.Model, error) {
	if agent == nil || agent.Context.SummaryModel == "" || a.overridesModels() {
		return nil, nil
	}
	chain, err := a.Models(agent.Context.SummaryModel)
	if err != nil {
		return nil, err
	}
	return chain[0], nil
}

func (a *App) overridesModels() bool {
	return a.options.EveryModel != nil || a.options.Model != "" || a.options.Endpoint != ""
}

// modelRef returns the alias or PROVIDER/MODEL that an agent is to use.
func (a *App) modelRef(agent *pack.Agent) (string, error) {
	ref := cmp.Or(a.options.Model, agent.Model)
	if ref == "" {
		return "", runner.Invalid("no model is chosen: give --model PROVIDER/MODEL, such as --model ollama/llama3.2")
	}
	if _, err := a.Pack.Model(ref); err != nil && a.options.Endpoint != "" {
		ref = "openai-compat/" + ref // an endpoint and a bare name are not ambiguous
	}
	return ref, nil
}

func (a *App) modelChain(ref, endpoint string) ([]model.Model, error) {
	entries, err := a.withFallbacks(nil, ref)
	if err != nil {
		return nil, runner.Invalid("%v", err)
	}
	var chain []model.Model
	var dropped []*DroppedError
	for _, entry := range entries {
		m, err := a.model(entry, endpoint)
		endpoint = "" // it is the first's alone
		var drop *DroppedError
		switch {
		case errors.As(err, &drop):
			dropped = append(dropped, drop)
		case err != nil:
			return nil, err
		default:
			chain = append(chain, m)
		}
	}
	var causes []string
	for _, drop := range dropped {
		causes = append(causes, "model "+drop.Alias+": "+drop.Cause)
		if len(chain) > 0 {
			a.warnOnce(drop)
		}
	}
	if len(chain) == 0 {
		return nil, runner.Invalid("%s", strings.Join(causes, "; "))
	}
	return chain, nil
}

// withFallbacks appends ref and, depth first, its fallbacks that are not yet in entries.
func (a *App) withFallbacks(entries []*pack.Model, ref string) ([]*pack.Model, error) {
	entry, err := a.Pack.Model(ref)
	if err != nil || slices.ContainsFunc(entries, func(m *pack.Model) bool { return m.Name == entry.Name }) {
		return entries, err
	}
	entries = append(entries, entry)
	for _, fallback := range entry.Fallback {
		entries, err = a.withFallbacks(entries, fallback)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (a *App) model(m *pack.Model, endpoint string) (model.Model, error) {
	return a.models.get(m.Name+" "+endpoint, func() (model.Model, error) {
		switch {
		case m.UnsetKey != nil:
			return nil, &DroppedError{m.Name, m.UnsetKey[0].Message}
		case endpoint != "" && slices.Contains([]string{"script", "fixed", "sampling"}, m.Provider):
			return nil, runner.Invalid("model %s has no server for --endpoint to replace: "+
				"add --model, such as --model openai-compat/llama3.2", m.Name)
		}
		built, err := provider.New(a.providerConfig(m, endpoint))
		var missing *provider.MissingKeyError
		switch {
		case errors.As(err, &missing):
			return nil, &DroppedError{m.Name, err.Error()}
		case m.Unset != nil:
			return nil, m.Unset
		case err != nil && m.Position.File != "":
			return nil, pack.Problems{{Position: m.Position, Message: fmt.Sprintf("model %s: %v", m.Name, err)}}
		case err != nil:
			return nil, runner.Invalid("model %s: %v", m.Name, err)
		}
		if err := a.Retired(m); err != nil && endpoint == "" {
			a.warnOnce(err)
		}
		return built, nil
	})
}

// Retired returns a warning if a model's provider no longer serves it. Another address may still do so.
func (a *App) Retired(m *pack.Model) error {
	// An Azure deployment may bear the name of a model that it has since replaced.
	if provider.KeyVariable(m.Provider) == "" || m.Provider == "azure" || m.BaseURL != "" {
		return nil
	}
	known, _ := a.Catalogue.Find(m.Provider, m.Model)
	if !known.Retired(time.Now()) {
		return nil
	}
	return fmt.Errorf("%s was retired on %s: `troupe models %s` lists the models that are served",
		known.Name, known.Retires.Format(time.DateOnly), m.Provider)
}

func (a *App) providerConfig(m *pack.Model, endpoint string) provider.Config {
	key := m.APIKey
	if endpoint != "" && a.options.KeyVariable != "" {
		key = a.Pack.Getenv(a.options.KeyVariable)
	}
	return provider.Config{
		Name: m.Name, Provider: m.Provider, Model: m.Model,
		BaseURL: cmp.Or(endpoint, m.BaseURL), APIKey: key, Headers: m.Headers, Getenv: a.Pack.Getenv,
		API: m.API, APIVersion: m.APIVersion, Price: m.Price.Rates(), ContextWindow: m.ContextWindow,
		Catalogue: a.Catalogue, MaxTokens: m.MaxTokens, MaxTokensField: m.MaxTokensField, Temperature: m.Temperature,
		ReasoningEffort: m.ReasoningEffort, ExtraBody: m.ExtraBody, Replies: m.Replies,
		MaxInFlight: m.MaxInFlight, IdleTimeout: m.IdleTimeout,
		AllowInsecureHTTP: m.AllowInsecureHTTP || a.Pack.AllowInsecureHTTP || a.options.AllowInsecureHTTP,
	}
}
