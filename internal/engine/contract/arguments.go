package contract

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"
	"unicode"
)

// CheckArguments checks a call's arguments against its tool's input schema, and returns those that
// the rule, the approver and the server are all to see. It converts what has one lossless reading,
// such as "12" for an integer or "Env" for env; if nothing needs converting it returns the same
// slice. The error tells a model what to fix.
//
// Whatever cannot be understood in the schema is left to the server.
func CheckArguments(schema, arguments json.RawMessage) (_ json.RawMessage, err error) {
	defer catchPatternFailure(&err)
	c := ofTool(schema)
	decoded, err := decode(arguments)
	if err != nil {
		return nil, err
	}
	r := rewriter{}
	converted, err := r.rewrite(c.root, arguments)
	if err != nil {
		return nil, err
	}
	if r.changed {
		arguments = converted
		decoded, err = decode(arguments)
		if err != nil {
			return nil, err
		}
	}
	if err := c.validate(decoded, len(arguments)); err != nil {
		return nil, err
	}
	return arguments, nil
}

// Readings returns the ways in which a server may read arguments that CheckArguments has passed,
// for a rule's condition to judge each of them. The first has the schema's defaults filled in. There
// are others if a server could read more into them: a Go server takes "Env" for an env that its
// schema does not list, and FastMCP takes the string "[1]" for a list wherever a list is allowed.
//
// The error tells a model of a key that is not among those the schema lists. It could be another
// name for one of them, which the condition would not see.
func Readings(schema, arguments json.RawMessage, condition string) (readings []json.RawMessage, err error) {
	defer catchPatternFailure(&err)
	root := ofTool(schema).root
	words := strings.FieldsFunc(condition, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
	for _, r := range []rewriter{
		{forRule: true},
		{forRule: true, words: words},
		{forRule: true, words: words, eager: true},
	} {
		reading, err := r.rewrite(root, arguments)
		if err != nil {
			return nil, err
		}
		if len(readings) == 0 || !bytes.Equal(reading, readings[len(readings)-1]) {
			readings = append(readings, reading)
		}
	}
	return readings, nil
}

// maxCachedBytes bounds the schemas that are kept compiled, since a server can keep changing its own.
const maxCachedBytes = 4 << 20

var tools struct {
	sync.Mutex
	bySchema map[string]*Contract
	bytes    int
}

// ofTool compiles a server's schema, once. If none of it can be used, any arguments meet it.
func ofTool(schema json.RawMessage) *Contract {
	tools.Lock()
	c := tools.bySchema[string(schema)]
	tools.Unlock()
	if c != nil {
		return c
	}
	c, err := compileLeniently(schema)
	if err != nil {
		c, _ = compileLeniently(json.RawMessage("true"))
	}

	tools.Lock()
	defer tools.Unlock()
	if tools.bySchema == nil || tools.bytes > maxCachedBytes {
		tools.bySchema = map[string]*Contract{}
		tools.bytes = 0
	}
	tools.bySchema[string(schema)] = c
	tools.bytes += len(schema)
	return c
}

func compileLeniently(schema json.RawMessage) (*Contract, error) {
	n, err := normalize(schema, lenient)
	if err != nil {
		return nil, err
	}
	if n.result == false {
		n.result = true
	}
	if root, ok := n.result.(map[string]any); ok {
		root["type"] = "object" // whatever it says, arguments are one
	}
	return n.compile(schema)
}
