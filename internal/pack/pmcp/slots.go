package pmcp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

const (
	defaultEndpoint = "http://localhost:11434/v1"
	keyVariable     = "PMCP_TEAM_MEMBER_LLM_KEY"
)

type configSlot struct {
	Slot slot `json:"slot" is:"required"`
}

// slot is a value that the place where a package runs must supply.
type slot struct {
	Position    position
	Type        string `json:"type" is:"required" oneof:"secret oauth_client channel_binding llm_provider budget_override human_role endpoint auth_mode"`
	Name        string `json:"name"`
	TestedValue string `json:"tested_value"`
}

// variable returns a variable's value, or else a record of why it is needed.
func (t *translator) variable(at position, name, need string) *node {
	n := strictyaml.NewText(at, t.Getenv(name))
	if n.Text == "" {
		n.Unset.Add(at, "%s; set %s", need, name)
	}
	return n
}

// fill fills a slot from the environment, or else with the value it was tested with.
func (t *translator) fill(s slot) *node {
	variable := naming.Variable(s.Name)
	value := t.variable(s.Position, variable, fmt.Sprintf("required slot '%s' is not available", s.Name))
	switch {
	case s.Type == "secret" || s.Type == "oauth_client":
		t.Secrets = append(t.Secrets, variable)
	case s.TestedValue == "":
	case value.Text == "":
		return strictyaml.NewText(s.Position, s.TestedValue)
	case value.Text != s.TestedValue:
		t.Warnings.Add(s.Position, "%s differs from %q, which the package was tested with", variable, s.TestedValue)
	}
	return value
}

// requireSlots makes an agent or team unusable while one of its slots is empty.
func (t *translator) requireSlots(owner *node, slots []configSlot) {
	holder := owner.Get("description") // an unset variable under any key counts for the whole entry
	for _, s := range slots {
		if s.Slot.Type != "human_role" {
			holder.Unset = append(holder.Unset, t.fill(s.Slot).Unset...)
		}
	}
}

// addModel adds the alias that an llm slot stands for, and returns its name.
func (t *translator) addModel(s slot, agent string) string {
	models, m := t.Root.Get("models"), t.model(s)
	alias := cmp.Or(naming.Legal(s.Name, naming.MaxLength), "llm")
	if other := models.Get(alias); other != nil && string(other.JSON()) != string(m.JSON()) {
		alias = naming.Legal(agent+"."+alias, naming.MaxLength) // members were tested with different models
	}
	models.Set(alias, m)
	return alias
}

// model reads an llm slot, whose value is a model's name, a provider, PROVIDER/MODEL or a key.
func (t *translator) model(s slot) *node {
	at, variable := s.Position, naming.Variable(s.Name)
	provider := "openai-compat"
	endpoint := t.Getenv(variable + "_ENDPOINT")
	key := strictyaml.NewText(at, t.Getenv(keyVariable))
	id := t.variable(at, variable+"_MODEL", fmt.Sprintf("the slot %q names no model", s.Name))

	value := t.fill(s)
	named, model, _ := strings.Cut(value.Text, "/")
	switch {
	case s.Type != "llm_provider":
		key = value
	case slices.Contains(t.Providers, value.Text):
		provider = value.Text
	case model != "" && slices.Contains(t.RemoteProviders, named) && endpoint == "":
		provider, id = named, strictyaml.NewText(at, model)
	default:
		id = value
	}
	if provider == "openai-compat" {
		endpoint = cmp.Or(endpoint, defaultEndpoint)
	}

	m := strictyaml.NewText(at, provider).Under("provider")
	if slices.Contains(t.RemoteProviders, provider) {
		m.Set("model", id).Set("base_url", strictyaml.NewText(at, endpoint)).Set("api_key", key)
	}
	return m
}
