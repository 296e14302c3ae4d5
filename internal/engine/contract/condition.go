package contract

import (
	"errors"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/vm"
)

// Condition is an expression over an agent's answer, which it calls output.
type Condition struct{ program *vm.Program }

type answer struct {
	Output any `expr:"output"`
}

// CompileCondition leaves out the clock, so that a replay comes to the same verdict.
func CompileCondition(source string) (Condition, error) {
	program, err := expr.Compile(source, expr.Env(answer{}), expr.AsBool(), expr.DisableBuiltin("now"))
	return Condition{program}, err
}

// Holds evaluates the condition. Its error is one line.
func (c Condition) Holds(output any) (bool, error) {
	result, err := expr.Run(c.program, answer{output})
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return false, errors.New(reason)
	}
	return result == true, nil
}

func (c Condition) String() string { return c.program.Source().String() }
