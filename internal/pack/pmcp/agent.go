package pmcp

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

type agentPackage struct {
	Position       position
	Name           text              `json:"name" is:"required"`
	Version        text              `json:"version" is:"required"`
	Instructions   text              `json:"instructions" is:"required"`
	LLM            configSlot        `json:"llm" is:"required"`
	MaxTokens      *node             `json:"max_tokens" is:"required"`
	MaxIterations  *node             `json:"max_iterations" is:"required"`
	Connectors     []reference       `json:"connectors"`
	ToolSelection  map[string][]text `json:"tool_selection"`
	InputSchema    *node             `json:"input_schema"`
	OutputSchema   *node             `json:"output_schema"`
	Importance     *node             `json:"importance"`     // only for the digest
	FinalizerRole  *node             `json:"finalizer_role"` // likewise
	BudgetDefaults []configSlot      `json:"budget_defaults"`
}

func (t *translator) addAgent(a *agentPackage, name string) {
	at := a.Position
	limits := strictyaml.NewMap(at).
		Set("turns", clamped(a.MaxIterations)).
		Set("output_tokens", clamped(a.MaxTokens))
	agent := strictyaml.NewMap(a.Name.Position).
		Set("description", strictyaml.NewText(at, firstSentence(a.Instructions.Value, name))).
		Set("instructions", strictyaml.NewText(a.Instructions.Position, a.Instructions.Value)).
		Set("model", strictyaml.NewText(a.LLM.Slot.Position, t.addModel(a.LLM.Slot, name))).
		Set("tools", t.addConnectors(a)).
		Set("limits", limits)
	for key, schema := range map[string]*node{"input": a.InputSchema, "output": a.OutputSchema} {
		if schema.Is(strictyaml.Map) {
			agent.Set(key, schema)
		} else if !schema.Absent() {
			t.Problems.Add(schema.Position, "%s_schema must be a JSON Schema object", key)
		}
	}
	t.requireSlots(agent, a.BudgetDefaults)
	t.Root.Get("agents").Set(name, agent)
}

func firstSentence(instructions, name string) string {
	if end := strings.IndexAny(instructions, ".\n"); end >= 0 {
		instructions = instructions[:end]
	}
	return cmp.Or(strings.TrimSpace(instructions), "Run the "+name+" agent") + "."
}

// clamped cuts a count to 32 bits, as PMCP does.
func clamped(count *node) *node {
	if n, err := strconv.ParseInt(count.Text, 10, 64); err == nil && n > math.MaxInt32 {
		return strictyaml.NewText(count.Position, strconv.Itoa(math.MaxInt32))
	}
	return count
}

// addConnectors adds a server for each connector, and returns the globs of the agent's tools.
func (t *translator) addConnectors(a *agentPackage) *node {
	all := strictyaml.NewList(a.Position)
	prefixes := map[string]string{}
	for _, c := range a.Connectors {
		name := naming.Legal(c.Name, naming.MaxLength)
		need := fmt.Sprintf("no endpoint configured for connector '%s'", c.Name)
		url := t.variable(c.Position, naming.Variable(c.Name)+"_ENDPOINT", need)
		t.Root.Get("servers").Set(name, url.Under("url"))
		prefixes[c.Name] = policy.Join(name, "")
		all.Append(strictyaml.NewText(c.Position, policy.Join(name, "*")))
	}
	selected := strictyaml.NewList(a.Position)
	for _, connector := range slices.Sorted(maps.Keys(a.ToolSelection)) {
		for _, tool := range a.ToolSelection[connector] {
			selected.Append(strictyaml.NewText(tool.Position, prefixes[connector]+tool.Value))
		}
	}
	if selected.Items == nil {
		return all
	}
	return selected
}
