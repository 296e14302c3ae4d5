package pack

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// Agent is an agent. Once loaded, Instructions, Input and Output hold what their files do.
type Agent struct {
	Entry
	Description  string          `json:"description"`                  // What the agent is for, as its callers see it.
	Public       bool            `json:"public"`                       // Lets guests (your customers) start it.
	Model        string          `json:"model"`                        // An alias, or PROVIDER/MODEL. By default, the pack's only alias.
	Instructions string          `json:"instructions"`                 // The system prompt.
	Prompt       Paths           `json:"prompt"`                       // Files of instructions, which come before those of the key instructions.
	Skills       Paths           `json:"skills"`                       // Folders of Agent Skills: each is a skill, or holds some.
	Tools        []Text          `json:"tools"`                        // Globs of SERVER__TOOL, or names that only one server has. None by default.
	ReadOnly     bool            `json:"read_only"`                    // Offers only the tools that are marked read-only.
	Code         bool            `json:"code"`                         // Lets the model call its tools from a script.
	Approve      Approve         `json:"approve"`                      // Which calls need a person's approval.
	Allow        Rules           `json:"allow"`                        // Which calls run that would ask by default.
	Deny         Rules           `json:"deny"`                         // Which calls are refused, whoever approves.
	Pin          Pins            `json:"pin"`                          // By tool, the arguments that an expression sets. The model never sees them.
	Temperature  *float64        `json:"temperature" is:"nonnegative"` // Replaces the model's.
	Limits       Limits          `json:"limits"`                       // When a run stops.
	Input        json.RawMessage `json:"input"`                        // A JSON Schema of the input, or the path of one.
	Output       json.RawMessage `json:"output"`                       // A JSON Schema of the answer, or the path of one.
	Examples     []string        `json:"examples"`                     // Prompts that the console offers.
	Context      Context         `json:"context"`                      // How the run keeps within the model's window.
}

// Limits bound a run.
type Limits struct {
	Turns        int           `json:"turns" is:"positive"`         // Model calls.
	Tokens       int           `json:"tokens" is:"positive"`        // Input and output tokens in all.
	Cost         float64       `json:"cost" is:"positive"`          // US dollars.
	Time         time.Duration `json:"time" is:"positive"`          // Working time, which leaves out waiting.
	OutputTokens int           `json:"output_tokens" is:"positive"` // Tokens in one reply.
	Repeats      int           `json:"repeats" is:"positive"`       // Repeats of the same call with the same result.
	Depth        int           `json:"depth" is:"positive"`         // Levels of child runs.
}

// ParseLimit applies a flag's value, such as "turns=20" or "turns=20,time=5m".
func ParseLimit(limits *Limits, setting string) error {
	settings := &node{Kind: strictyaml.Map}
	for part := range strings.SplitSeq(setting, ",") {
		name, value, ok := strings.Cut(part, "=")
		if !ok {
			return fmt.Errorf("%q is not NAME=VALUE, such as turns=20", part)
		}
		settings.Set(strings.TrimSpace(name), &node{Kind: strictyaml.Scalar, Text: value})
	}
	d, parsed := strictyaml.Decoder{Spellings: spellings()}, *limits
	if d.Decode(settings, &parsed); d.Problems != nil {
		return d.Problems
	}
	*limits = parsed
	return nil
}

// Context says how a run keeps within its model's window.
type Context struct {
	ResultBytes     int    `json:"result_bytes" is:"positive"`      // A larger tool result is truncated.
	SearchToolsOver int    `json:"search_tools_over" is:"positive"` // With more tools, the model gets a search tool in their place.
	Compact         *bool  `json:"compact"`                         // Whether a long conversation is compacted.
	SummaryModel    string `json:"summary_model"`                   // The alias that writes the summaries. By default, the model in use.
}

func (l *loader) checkAgent(a *Agent) {
	if !a.has("model") && len(l.Models) == 1 {
		a.Model = names(l.Models)[0]
	} else {
		l.require(&a.Entry, "model")
	}
	l.checkModelRef(a.Model, a.At("model"))
	l.checkModelRef(a.Context.SummaryModel, a.At("context", "summary_model"))
	l.readInstructions(a)
	l.checkSkills(a)
	a.Input, a.Output = l.schema(a.node.Get("input")), l.schema(a.node.Get("output"))
	for _, glob := range a.Tools {
		l.checkTool(glob.Value, glob.Position)
	}
	l.checkRules(a)
	l.checkPins(a)
}

// schema returns a contract that is given inline or by its path.
func (l *loader) schema(n *node) json.RawMessage {
	if n.Absent() || n.AllUnset() != nil {
		return nil
	}
	if slices.Contains([]string{"json", "text", "object", "string"}, n.Text) {
		l.problems.Add(n.Position, "a contract is a JSON Schema such as {type: object}, or the path of one; plain text needs none")
		return nil
	}
	if n.Kind == strictyaml.Scalar {
		text, ok := l.readReferenced(n.Text, n.Position)
		if !ok {
			return nil
		}
		n = l.keep(strictyaml.ParseNamed(l.shown(n.Text), text))
		if n == nil {
			return nil
		}
	}
	schema := n.JSON()
	if _, err := contract.Compile(schema); err != nil {
		l.problems.Add(n.Position, "this is not a usable JSON Schema: %v", err)
	}
	faults, warnings := contract.Lint(schema)
	for _, fault := range faults {
		l.problems.Add(n.Position, "%s (if it is only a note, start it with x-)", fault)
	}
	for _, warning := range warnings {
		l.Warnings.Add(n.Position, "%s", warning)
	}
	return schema
}
