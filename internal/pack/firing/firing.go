// Package firing evaluates a trigger's `when` and `input` on what has fired it.
package firing

import (
	"fmt"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/troupe/troupe/internal/text/clip"
)

// Variables are what expressions read. A schedule has only Due, and a webhook only Body.
type Variables interface{ variables() }

// Scheduled is the variables of a due time.
type Scheduled struct {
	Due string `expr:"due"` // as RFC 3339, in the trigger's zone
}

// Delivered is the variables of a webhook's delivery. They hold nothing that its sender has not signed.
type Delivered struct {
	Body map[string]any `expr:"body"`
}

func (Scheduled) variables() {}
func (Delivered) variables() {}

// Condition is a trigger's `when`. Nil always holds.
type Condition struct{ program *vm.Program }

// NewCondition compiles source, which may read the variables of like. An empty one gives nil.
func NewCondition(source string, like Variables) (*Condition, error) {
	if source == "" {
		return nil, nil
	}
	program, err := expr.Compile(source, expr.Env(like), expr.AsBool())
	if err != nil {
		return nil, clip.Error(err)
	}
	return &Condition{program}, nil
}

// Holds evaluates the condition.
func (c *Condition) Holds(vars Variables) (bool, error) {
	if c == nil {
		return true, nil
	}
	result, err := expr.Run(c.program, vars)
	if err != nil {
		return false, fmt.Errorf("when cannot be judged: %w", clip.Error(err))
	}
	return result == true, nil
}

// expression is what stands between {{ and }}.
type expression struct {
	source  string
	program *vm.Program
	// present is set if it ends in looking up a field. It tells a field that is null from a misspelt one.
	present *vm.Program
}

func compile(source string, like Variables) (*expression, error) {
	program, err := expr.Compile(source, expr.Env(like), expr.Optimize(false))
	if err != nil {
		return nil, clip.Error(err)
	}
	e := &expression{source: source, program: program}
	if field, ok := program.Node().(*ast.MemberNode); ok {
		if name, ok := field.Property.(*ast.StringNode); ok {
			e.present, err = expr.Compile(fmt.Sprintf("%q in (%s)", name.Value, field.Node), expr.Env(like))
		}
	}
	return e, err
}

func (e *expression) evaluate(vars Variables) (any, error) {
	value, err := expr.Run(e.program, vars)
	if err != nil {
		return nil, fmt.Errorf("{{ %s }} has no value: %w", e.source, clip.Error(err))
	}
	if value == nil && e.present != nil {
		if present, _ := expr.Run(e.present, vars); present != true {
			return nil, fmt.Errorf(`{{ %s }} names a field that is not there: correct it, or add ?? ""`, e.source)
		}
	}
	return value, nil
}
