package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/internal/text/userid"
	"github.com/troupe/troupe/tool"
)

// Call is what a condition may read.
type Call struct {
	Tool      string
	Arguments json.RawMessage
	User      User
	Marks     tool.Labels // of what the run has read
	// Input returns the run's input: JSON that meets the agent's contract, or else a JSON string.
	// It is called only for a condition that reads it, and may be nil if there is none.
	Input func() json.RawMessage
}

// Guest is the role that a rule names to have the user of a run confirm a call, even if they are a guest.
const Guest = "guest"

// User is who a run is for.
type User struct {
	ID string // as package userid writes it
	// Roles is nil for a named user if the run is from a release that did not record them.
	Roles []string
}

// environment is the variables of every condition.
type environment struct {
	Args map[string]any `expr:"args"`
	Tool string         `expr:"tool"`
	User struct {
		ID    string   `expr:"id"`
		Name  string   `expr:"name"`
		Via   string   `expr:"via"`
		Roles []string `expr:"roles"`
	} `expr:"user"`
	Input any      `expr:"input"`
	Marks []string `expr:"marks"`
}

// Condition is the `when` of a rule: an expr-lang expression. Nil always holds.
type Condition struct {
	source  string
	program *vm.Program
	reads   reads
}

// NewCondition compiles source. An empty one gives nil. Its error is one line.
func NewCondition(source string) (*Condition, error) {
	if source == "" {
		return nil, nil
	}
	return compile(source, expr.AsBool())
}

// compile compiles any expression. result holds the options that say what type it must have.
func compile(source string, result ...expr.Option) (*Condition, error) {
	// There is no clock, so that every process comes to the same verdict.
	options := []expr.Option{expr.Env(environment{}), expr.DisableBuiltin("now"), expr.Optimize(false)}

	// It is compiled as written first, since the strict operators would hide its type errors.
	asWritten, err := expr.Compile(source, append(options, result...)...)
	if err != nil {
		return nil, clip.Error(err)
	}
	c := &Condition{source: source}
	tree := asWritten.Node()
	ast.Walk(&tree, &c.reads)
	for _, mark := range c.reads.marks {
		if mark != Untrusted && mark != Private {
			return nil, fmt.Errorf("there is no mark %q: write %q or %q", mark, Untrusted, Private)
		}
	}

	c.program, err = expr.Compile(source, append(options, strictOperators()...)...)
	if err != nil {
		return nil, clip.Error(err)
	}
	return c, nil
}

// String returns the condition as it was written.
func (c *Condition) String() string {
	if c == nil {
		return ""
	}
	return c.source
}

// Reads reports whether the condition uses a variable, such as user.
func (c *Condition) Reads(variable string) bool { return c != nil && c.reads.variable(variable) }

// Holds evaluates the condition. An error means that it cannot judge the call, as when a
// server might read a value otherwise than the condition would.
func (c *Condition) Holds(call Call) (bool, error) {
	if c == nil {
		return true, nil
	}
	env, err := c.environmentOf(call)
	if err != nil {
		return false, err
	}
	result, err := expr.Run(c.program, env)
	if err != nil {
		return false, clip.Error(err)
	}
	holds, ok := result.(bool)
	if !ok {
		return false, errors.New("it is neither true nor false")
	}
	return holds, nil
}

func (c *Condition) environmentOf(call Call) (env environment, err error) {
	env.Tool = call.Tool
	env.Marks = LabelNames(call.Marks)
	env.User.ID = call.User.ID
	env.User.Via, env.User.Name = userid.Split(call.User.ID)
	env.User.Roles = call.User.Roles
	if c.reads.variable("user") && c.reads.key("roles") && call.User.ID != "" && call.User.Roles == nil {
		return env, errors.New("the run began before its user's roles were recorded")
	}
	if c.reads.variable("args") {
		arguments, err := decode(call.Arguments, c.reads.keys)
		if err != nil {
			return env, err
		}
		env.Args, _ = arguments.(map[string]any)
	}
	if c.reads.variable("input") && call.Input != nil {
		env.Input, err = decode(call.Input(), c.reads.keys)
	}
	return env, err
}

// reads is the names that an expression looks up.
type reads struct {
	variables []string
	keys      []string // of any object, at any depth
	tools     []string // the names that the variable tool is compared with
	marks     []string // the names that are looked for in the variable marks
}

// variable counts $env as every variable, since it holds them all.
func (r *reads) variable(name string) bool {
	return slices.Contains(r.variables, name) || slices.Contains(r.variables, "$env")
}

func (r *reads) key(name string) bool { return slices.Contains(r.keys, name) }

// Visit implements ast.Visitor.
func (r *reads) Visit(node *ast.Node) {
	subject, texts := contract.Comparison(*node)
	if name, ok := subject.(*ast.IdentifierNode); ok && name.Value == "tool" {
		r.tools = append(r.tools, texts...)
	}
	var key ast.Node
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		r.variables = append(r.variables, n.Value)
	case *ast.MemberNode:
		key = n.Property
	case *ast.BinaryNode:
		if n.Operator == "in" {
			key = n.Left
		}
		name, isText := n.Left.(*ast.StringNode)
		if list, ok := n.Right.(*ast.IdentifierNode); ok && isText && list.Value == "marks" {
			r.marks = append(r.marks, name.Value)
		}
	case *ast.BuiltinNode:
		if n.Name == "get" && len(n.Arguments) == 2 {
			key = n.Arguments[1]
		}
	}
	if name, ok := key.(*ast.StringNode); ok {
		r.keys = append(r.keys, name.Value)
	}
}
