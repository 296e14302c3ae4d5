// Package contract checks JSON values against a JSON Schema.
package contract

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	maxSchemaBytes = 1 << 20
	maxDepth       = 128 // of a schema or a value
)

// Contract is a compiled schema. It is safe for concurrent use.
type Contract struct {
	schema   json.RawMessage
	resolved *jsonschema.Resolved
}

// Compile reads a JSON Schema of draft 7 or 2020-12. It never fetches a $ref.
func Compile(schema json.RawMessage) (*Contract, error) {
	if len(schema) > maxSchemaBytes {
		return nil, fmt.Errorf("the schema is larger than the limit of %d bytes", maxSchemaBytes)
	}
	document, err := parse(schema, func(n json.Number) any { return n })
	if err != nil {
		return nil, fmt.Errorf("the schema is %w", err)
	}
	root, err := prepare(document)
	if err != nil {
		return nil, err
	}
	resolved, err := root.Resolve(nil)
	if err != nil {
		return nil, err
	}
	return &Contract{schema: bytes.Clone(schema), resolved: resolved}, nil
}

// Schema returns the schema as it was given, or nil for a nil Contract.
func (c *Contract) Schema() json.RawMessage {
	if c == nil {
		return nil
	}
	return c.schema
}

// Check says where and how a value breaks the contract, or returns nil.
func (c *Contract) Check(value json.RawMessage) error {
	v, err := parse(value, exact)
	if err != nil {
		return err
	}
	if err := c.resolved.Validate(v); err != nil {
		return errors.New(explain(err))
	}
	return nil
}

// parse decodes one JSON value, and passes its numbers through number.
func parse(data []byte, number func(json.Number) any) (any, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var v any
	if err := dec.Decode(&v); errors.Is(err, io.EOF) {
		return nil, errors.New("not JSON: it is empty")
	} else if err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("not JSON: text follows the value")
	}
	return mapNumbers(v, number, 0)
}

func mapNumbers(v any, number func(json.Number) any, depth int) (_ any, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	}
	switch v := v.(type) {
	case json.Number:
		return number(v), nil
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = mapNumbers(v[i], number, depth+1)
		}
	case map[string]any:
		for key := range v {
			if v[key], err = mapNumbers(v[key], number, depth+1); err != nil {
				break
			}
		}
	}
	return v, err
}

// exact keeps every 64-bit integer as it is, where a float would round it.
func exact(n json.Number) any {
	if i, err := n.Int64(); err == nil {
		return i
	}
	if u, err := strconv.ParseUint(n.String(), 10, 64); err == nil {
		return u
	}
	f, _ := n.Float64() // out of range, it is an infinity
	return max(-math.MaxFloat64, min(f, math.MaxFloat64))
}

func decimal(fraction string) string {
	r, ok := new(big.Rat).SetString(fraction)
	if !ok {
		return fraction
	}
	if r.IsInt() {
		return r.Num().String()
	}
	f, _ := r.Float64()
	return strconv.FormatFloat(f, 'f', -1, 64)
}
