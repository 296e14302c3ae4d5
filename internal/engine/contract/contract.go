// Package contract checks JSON values against JSON Schemas: an agent's input and answer against
// its contract, and a call's arguments against the schema of its tool.
//
// The validator is a library. This package puts each schema into the one dialect that the
// validator is given (normalize.go), bounds its work (cost.go, pattern.go), and words its errors
// (explain.go). Before arguments are checked, they are spelled as their schema does (rewrite.go).
package contract

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Contract is a compiled schema. It is safe for concurrent use.
type Contract struct {
	source    json.RawMessage
	root      *jsonschema.Schema
	recursive bool
	choices   map[string]bool // nil unless it is Closed
}

// Compile reads a JSON Schema of any draft from 4 to 2020-12, and refuses one that it cannot
// enforce whole. It never fetches a $ref.
func Compile(schema json.RawMessage) (*Contract, error) {
	n, err := normalize(schema, strict)
	if err != nil {
		return nil, err
	}
	if len(n.problems) > 0 {
		return nil, n.problems[0]
	}
	c, err := n.compile(schema)
	if err != nil {
		return nil, err
	}
	c.choices = wordsOf(c.root)
	return c, nil
}

func (n *normalizer) compile(source json.RawMessage) (*Contract, error) {
	const location = "mem:///schema"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(nil) // the default reads files
	compiler.UseRegexpEngine(n.pattern)
	compiler.AssertFormat()
	if n.mode == lenient {
		compiler.RegisterFormat(localDateTime)
	}
	if err := compiler.AddResource(location, n.result); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(location)
	if err != nil {
		return nil, err
	}
	if err := boundReferences(root, n); err != nil {
		return nil, err
	}
	return &Contract{source: bytes.Clone(source), root: root, recursive: n.recursive}, nil
}

// Schema returns the schema as it was given, or nil for a nil Contract.
func (c *Contract) Schema() json.RawMessage {
	if c == nil {
		return nil
	}
	return c.source
}

// Check says where and how a value breaks the contract, or returns nil.
func (c *Contract) Check(value json.RawMessage) error {
	decoded, err := decode(value)
	if err != nil {
		return err
	}
	return c.validate(decoded, len(value))
}

// validate checks a decoded value, whose JSON has the given size.
func (c *Contract) validate(value any, size int) (err error) {
	defer catchPatternFailure(&err)
	if c.recursive && !affordable(c.root, value, size) {
		return errors.New("it is nested too deeply to check against this schema; make it flatter")
	}
	if err := c.root.Validate(value); err != nil {
		return explain(err, value)
	}
	return nil
}
