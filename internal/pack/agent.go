package pack

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/suggest"
)

// Agent is an agent. Once loaded, Instructions, Input and Output hold what their files do.
type Agent struct {
	Entry
	Description  string          `json:"description"`                  // What the agent is for, as its callers see it.
	Model        string          `json:"model"`                        // An alias, or PROVIDER/MODEL. By default, the pack's only alias.
	Instructions string          `json:"instructions"`                 // The system prompt.
	Prompt       string          `json:"prompt"`                       // The path of a file that holds the instructions.
	Tools        []Text          `json:"tools"`                        // Globs of SERVER__TOOL, or bare names. None by default.
	ReadOnly     bool            `json:"read_only"`                    // Offers only the tools that are marked read-only.
	Approve      Approve         `json:"approve"`                      // Which calls need a person's approval.
	Temperature  *float64        `json:"temperature" is:"nonnegative"` // Replaces the model's.
	Limits       Limits          `json:"limits"`                       // When a run stops.
	Input        json.RawMessage `json:"input"`                        // A JSON Schema of the input, or the path of one.
	Output       json.RawMessage `json:"output"`                       // A JSON Schema of the answer, or the path of one.
	Examples     []string        `json:"examples"`                     // Prompts that the console offers.
	Context      Context         `json:"context"`                      // How the run keeps within the model's window.

	outputFields contract.Fields
}

// Limits bound a run.
type Limits struct {
	Turns        int           `json:"turns" is:"positive"`         // Model calls.
	Tokens       int           `json:"tokens" is:"positive"`        // Input and output tokens in all.
	Cost         float64       `json:"cost" is:"positive"`          // US dollars.
	Time         time.Duration `json:"time" is:"positive"`          // Working time, which leaves out waiting.
	OutputTokens int           `json:"output_tokens" is:"positive"` // Tokens in one reply.
	Repeats      int           `json:"repeats" is:"positive"`       // Repeats of the same call.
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
	ResultBytes     int   `json:"result_bytes" is:"positive"`      // A larger tool result is set aside.
	SearchToolsOver int   `json:"search_tools_over" is:"positive"` // With more tools, the model gets a search tool in their place.
	Compact         *bool `json:"compact"`                         // Whether a long conversation is compacted.
}

// Writes is the Tool of a rule for every tool that is not marked read-only.
const Writes = "writes"

// Approve says which calls ask a person.
type Approve struct {
	None  bool // not even a destructive tool asks
	Rules []Rule
}

// UnmarshalNode reads none, one rule or a list of rules.
func (a *Approve) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind != strictyaml.List {
		n = n.AsList()
	}
	if a.None = len(n.Items) == 1 && n.Items[0].Text == "none"; !a.None {
		d.Decode(n, &a.Rules)
	}
}

// Rule is an entry of approve.
type Rule struct {
	Position Position
	Tool     string        `json:"tool" is:"required"`    // A glob, or writes.
	When     string        `json:"when"`                  // An expression over args and tool.
	By       string        `json:"by"`                    // The role that must decide.
	Timeout  time.Duration `json:"timeout" is:"positive"` // After this long, the call is denied.
}

// UnmarshalNode also reads a bare glob.
func (r *Rule) UnmarshalNode(d *strictyaml.Decoder, n *node) {
	if n.Kind == strictyaml.Scalar {
		n = n.Under("tool")
	}
	d.Struct(n, r)
	checkCondition(d, n.Get("when"), map[string]any{"args": map[string]any{}, "tool": ""})
}

// checkCondition compiles an expression, to find its faults before a run does.
func checkCondition(d *strictyaml.Decoder, n *node, env any) {
	if !n.Is(strictyaml.Scalar) || n.Text == "" {
		return
	}
	if _, err := expr.Compile(n.Text, expr.Env(env), expr.AsBool(), expr.DisableBuiltin("now"), expr.Optimize(false)); err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		d.Problems.Add(n.Position, "the condition does not compile: %s", reason)
	}
}

func (l *loader) checkAgent(a *Agent) {
	if !a.has("model") && len(l.Models) == 1 {
		a.Model = names(l.Models)[0]
	} else {
		l.require(&a.Entry, "model")
	}
	l.checkModelRef(a.Model, a.At("model"))
	l.readInstructions(a)
	a.Input, a.Output = l.schema(a.node.Get("input")), l.schema(a.node.Get("output"))
	a.outputFields = contract.FieldsOf(a.Output)
	for _, glob := range a.Tools {
		l.checkTool(glob.Value, glob.Position)
	}
	for _, rule := range a.Approve.Rules {
		l.checkRule(rule)
	}
}

// readInstructions reads the prompt file, and finds either key used for the other.
func (l *loader) readInstructions(a *Agent) {
	isFile := func(path string) bool {
		info, err := os.Stat(l.shown(path))
		return err == nil && !info.IsDir()
	}
	switch at := a.At("prompt"); {
	case a.has("prompt") && a.has("instructions"):
		l.problems.Add(at, "an agent has instructions or a prompt file, not both")
	case strings.ContainsAny(a.Prompt, " \n") && !strings.HasSuffix(a.Prompt, ".md") && !isFile(a.Prompt):
		l.problems.Add(at, "prompt is the path of a file, and there is no such file; text goes under instructions")
	case a.Prompt != "":
		var ok bool
		if a.Instructions, ok = l.readReferenced(a.Prompt, at); ok && isBlank(a.Instructions) {
			l.Warnings.Add(at, "the file %q is empty, so the agent has no instructions", a.Prompt)
		}
	case a.Instructions != "" && isFile(a.Instructions):
		l.Warnings.Add(a.At("instructions"), "the model gets this path, and not what the file holds; a path goes under prompt")
	}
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
		if n = l.keep(strictyaml.ParseNamed(l.shown(n.Text), text)); n == nil {
			return nil
		}
	}
	schema := n.JSON()
	if _, err := contract.Compile(schema); err != nil {
		l.problems.Add(n.Position, "this is not a usable JSON Schema: %v", err)
	}
	for _, warning := range contract.Warnings(schema) {
		l.Warnings.Add(n.Position, "%s", warning)
	}
	return schema
}

func (l *loader) checkRule(rule Rule) {
	switch strings.ToLower(rule.Tool) {
	case "none", "all", "always", "never", "true", "false", "yes", "no", "write":
		// As a glob it would match nothing, and the calls would run unasked.
		l.problems.Add(rule.Position, `approve is none, or a list of rules, globs and %q; "*" is every tool`, Writes)
	default:
		if rule.Tool != Writes {
			l.checkTool(rule.Tool, rule.Position)
		}
	}
	if rule.By != "" && len(l.Users) > 0 && !l.roles[rule.By] {
		l.Warnings.Add(rule.Position, "no user has the role %q, so it cannot decide over HTTP", rule.By)
	}
}

func (l *loader) checkGlob(glob string, at Position) bool {
	_, err := path.Match(glob, "")
	if errors.Is(err, path.ErrBadPattern) {
		l.problems.Add(at, `%q is not a glob: close each [, and end with no \`, glob)
	}
	return err == nil
}

// checkTool checks the server in a glob. Its tools are known only once it runs.
func (l *loader) checkTool(glob string, at Position) {
	if glob == "" || l.problems.Full() || !l.checkGlob(glob, at) {
		return
	}
	server, _, qualified := strings.Cut(glob, "__")
	matches := func(name string) bool {
		ok, _ := path.Match(server, name)
		return ok
	}
	switch teamPrefixes := []string{"fs", "mem", "team_mcp", "team_approval"}; {
	case !qualified && l.Servers[glob] != nil:
		l.Warnings.Add(at, "%q is a server; all its tools are %q", glob, glob+"__*")
	case !qualified, l.Servers[server] != nil, slices.ContainsFunc(teamPrefixes, matches):
	case !slices.ContainsFunc(l.serverNames, matches):
		l.problems.Add(at, "unknown server %q in %q%s", server, glob, suggest.Hint(server, l.serverNames))
	}
}
