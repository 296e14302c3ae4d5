package pack

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// A PMCP package is rewritten as the tree that troupe.yaml would give, with the
// package's positions, and from there is loaded like any pack.

const (
	pmcpEndpoint    = "http://localhost:11434/v1"
	pmcpKeyVariable = "PMCP_TEAM_MEMBER_LLM_KEY"
)

type agentPackage struct {
	Position       Position
	Name           Text              `json:"name" is:"required"`
	Version        Text              `json:"version" is:"required"`
	Instructions   Text              `json:"instructions" is:"required"`
	LLM            configSlot        `json:"llm" is:"required"`
	MaxTokens      *node             `json:"max_tokens" is:"required"`
	MaxIterations  *node             `json:"max_iterations" is:"required"`
	Connectors     []reference       `json:"connectors"`
	ToolSelection  map[string][]Text `json:"tool_selection"`
	InputSchema    *node             `json:"input_schema"`
	OutputSchema   *node             `json:"output_schema"`
	Importance     *node             `json:"importance"`     // only for the digest
	FinalizerRole  *node             `json:"finalizer_role"` // likewise
	BudgetDefaults []configSlot      `json:"budget_defaults"`
}

type configSlot struct {
	Slot slot `json:"slot" is:"required"`
}

type slot struct {
	Position    Position
	Type        string `json:"type" is:"required" oneof:"secret oauth_client channel_binding llm_provider budget_override human_role"`
	Name        string `json:"name"`
	TestedValue string `json:"tested_value"`
}

func isPMCP(root *node) bool {
	pack := root.Get("agents") != nil || root.Get("models") != nil
	json := strings.HasSuffix(strings.ToLower(root.Position.File), ".json")
	return json && !pack && cmp.Or(root.Get("llm"), root.Get("instructions"), root.Get("entry_point"), root.Get("members")) != nil
}

func (l *loader) fromPMCP(file *node) *node {
	root := mapAt(file.Position)
	for _, section := range []string{"models", "servers", "agents", "teams"} {
		root.Set(section, mapAt(file.Position))
	}
	if cmp.Or(file.Get("entry_point"), file.Get("members")) != nil {
		l.addPMCPTeam(root, file)
	} else if a := new(agentPackage); l.decodePMCP(file, a) {
		l.Main = a.Name.Value
		l.addPMCPAgent(root, a, l.Main)
	}
	root.Walk(func(n *node) { n.Verbatim = true })
	return root
}

// decodePMCP ignores unknown keys, as PMCP does.
func (l *loader) decodePMCP(file *node, target any) bool {
	d := strictyaml.Decoder{Unknown: func(strictyaml.Field) {}}
	d.Decode(file, target)
	if v := file.Get("version"); !v.Absent() && !isVersion(v.Text) {
		d.Problems.Add(v.Position, "version must be like 1.0.0")
	}
	if d.Problems != nil {
		l.keep(nil, d.Problems)
	}
	return d.Problems == nil
}

func mapAt(at Position) *node { return &node{Kind: strictyaml.Map, Position: at} }

func listAt(at Position) *node { return &node{Kind: strictyaml.List, Position: at} }

func textAt(at Position, text string) *node {
	return &node{Kind: strictyaml.Scalar, Position: at, Text: text}
}

// variableAt is a variable's value, or else a record of why it is needed.
func (l *loader) variableAt(at Position, variable, need string) *node {
	n := textAt(at, l.Getenv(variable))
	if n.Text == "" {
		n.Unset.Add(at, "%s; set %s", need, variable)
	}
	return n
}

func (l *loader) addPMCPAgent(root *node, a *agentPackage, name string) {
	at := a.Position
	agent := mapAt(a.Name.Position).
		Set("description", textAt(at, firstSentence(a.Instructions.Value, name))).
		Set("instructions", textAt(a.Instructions.Position, a.Instructions.Value)).
		Set("model", textAt(a.LLM.Slot.Position, l.addSlotModel(root.Get("models"), a.LLM.Slot, name))).
		Set("tools", l.addConnectors(root.Get("servers"), a)).
		Set("limits", mapAt(at).Set("turns", clamped(a.MaxIterations)).Set("output_tokens", clamped(a.MaxTokens)))
	for key, schema := range map[string]*node{"input": a.InputSchema, "output": a.OutputSchema} {
		if schema.Is(strictyaml.Map) {
			agent.Set(key, schema)
		} else if !schema.Absent() {
			l.problems.Add(schema.Position, "%s_schema must be a JSON Schema object", key)
		}
	}
	l.requireSlots(agent, a.BudgetDefaults)
	root.Get("agents").Set(name, agent)
}

func firstSentence(instructions, name string) string {
	if end := strings.IndexAny(instructions, ".\n"); end >= 0 {
		instructions = instructions[:end]
	}
	return cmp.Or(strings.TrimSpace(instructions), "Run the "+name+" agent") + "."
}

func clamped(count *node) *node {
	if n, err := strconv.ParseInt(count.Text, 10, 64); err == nil && n > math.MaxInt32 {
		return textAt(count.Position, strconv.Itoa(math.MaxInt32))
	}
	return count
}

// addSlotModel adds the alias that an llm slot stands for, and returns its name.
func (l *loader) addSlotModel(models *node, s slot, agent string) string {
	at, variable := s.Position, variableFor(s.Name)
	endpoint, key := l.Getenv(variable+"_ENDPOINT"), textAt(at, l.Getenv(pmcpKeyVariable))
	provider, id := "openai-compat", l.variableAt(at, variable+"_MODEL", fmt.Sprintf("the slot %q names no model", s.Name))
	value := l.slotValue(s)
	switch named := new(Pack).implied(value.Text); {
	case s.Type != "llm_provider":
		key = value
	case slices.Contains(providers(), value.Text):
		provider = value.Text
	case named != nil && endpoint == "":
		provider, id = named.Provider, textAt(at, named.Model)
	default:
		id = value
	}
	m := textAt(at, provider).Under("provider")
	if provider == "openai-compat" {
		endpoint = cmp.Or(endpoint, pmcpEndpoint)
	}
	if slices.Contains(remoteProviders(), provider) {
		m.Set("model", id).Set("base_url", textAt(at, endpoint)).Set("api_key", key)
	}
	alias := cmp.Or(legalName(s.Name, maxNameLength), "llm")
	if other := models.Get(alias); other != nil && string(other.JSON()) != string(m.JSON()) {
		alias = legalName(agent+"."+alias, maxNameLength) // members were tested with different models
	}
	models.Set(alias, m)
	return alias
}

// slotValue fills a slot from the environment, or else with the value it was tested with.
func (l *loader) slotValue(s slot) *node {
	variable := variableFor(s.Name)
	value := l.variableAt(s.Position, variable, fmt.Sprintf("required slot '%s' is not available", s.Name))
	switch {
	case s.Type == "secret" || s.Type == "oauth_client":
		l.env.secretNames = append(l.env.secretNames, variable)
	case s.TestedValue == "":
	case value.Text == "":
		return textAt(s.Position, s.TestedValue)
	case value.Text != s.TestedValue:
		l.Warnings.Add(s.Position, "%s differs from %q, which the package was tested with", variable, s.TestedValue)
	}
	return value
}

// requireSlots makes an agent or team unusable while one of its slots is empty.
func (l *loader) requireSlots(owner *node, slots []configSlot) {
	for _, s := range slots {
		if s.Slot.Type != "human_role" {
			owner.Get("description").Unset = append(owner.Get("description").Unset, l.slotValue(s.Slot).Unset...)
		}
	}
}

// addConnectors adds a server for each connector, and returns the globs of the agent's tools.
func (l *loader) addConnectors(servers *node, a *agentPackage) *node {
	selected, all, byConnector := listAt(a.Position), listAt(a.Position), map[string]string{}
	for _, c := range a.Connectors {
		name := legalName(c.Name, maxNameLength)
		need := fmt.Sprintf("no endpoint configured for connector '%s'", c.Name)
		servers.Set(name, l.variableAt(c.Position, variableFor(c.Name)+"_ENDPOINT", need).Under("url"))
		byConnector[c.Name] = policy.Join(name, "")
		all.Items = append(all.Items, textAt(c.Position, policy.Join(name, "*")))
	}
	for _, connector := range names(a.ToolSelection) {
		for _, tool := range a.ToolSelection[connector] {
			selected.Items = append(selected.Items, textAt(tool.Position, byConnector[connector]+tool.Value))
		}
	}
	if selected.Items == nil {
		return all
	}
	return selected
}
