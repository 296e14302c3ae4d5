package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// Func returns a Set of one tool that calls fn.
//
// Unless spec.Input is given, the input schema is inferred from In: a field is required
// unless it is omitempty, and its jsonschema tag describes it. Arguments that break the
// schema never reach fn. A fault in the schema itself is reported by List.
//
// An Out that is a string is the result's text, and a *Result is returned as it is.
// Any other is sent as JSON, both as text and as Structured. An error or a panic becomes
// a Result with IsError, except that a context's error stays an error.
func Func[In, Out any](spec Spec, fn func(ctx context.Context, in In) (Out, error)) Set {
	f := &funcSet[In, Out]{name: spec.Name, fn: fn}
	f.compiled = sync.OnceValues(func() (*signature, error) {
		sig, err := compile[In](spec)
		if err != nil {
			return nil, fmt.Errorf("tool %q: input schema: %w", spec.Name, err)
		}
		return sig, nil
	})
	return f
}

type callKey struct{}

// CallOf returns the call that a function given to [Func] is serving, or nil elsewhere.
func CallOf(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

type funcSet[In, Out any] struct {
	name     string
	fn       func(context.Context, In) (Out, error)
	compiled func() (*signature, error)
}

func (f *funcSet[In, Out]) List(context.Context) ([]Spec, error) {
	sig, err := f.compiled()
	if err != nil {
		return nil, err
	}
	return sig.specs, nil
}

func (f *funcSet[In, Out]) Call(ctx context.Context, call *Call) (result *Result, err error) {
	if call.Name != f.name {
		return nil, notFound(call.Name)
	}
	sig, err := f.compiled()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, ErrNotStarted)
	}
	defer func() {
		if p := recover(); p != nil {
			result, err = Error(fmt.Sprintf("tool %q panicked: %v", f.name, p)), nil
		}
	}()
	var in In
	if err := sig.decode(call.Arguments, &in); err != nil {
		return failure(fmt.Errorf("invalid arguments: %w", err))
	}
	out, err := f.fn(context.WithValue(ctx, callKey{}, call), in)
	if err != nil {
		return failure(err)
	}
	return resultOf(out)
}

func notFound(name string) error { return fmt.Errorf("tool %q not found: %w", name, ErrNotStarted) }

func failure(err error) (*Result, error) {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return Error(err.Error()), nil
}

func resultOf(out any) (*Result, error) {
	switch out := out.(type) {
	case string:
		return Text(out), nil
	case *Result:
		if out == nil {
			return &Result{}, nil
		}
		return out, nil
	}
	data, err := plainjson.Marshal(out)
	if err != nil {
		return failure(fmt.Errorf("the tool ran, but its result is not JSON: %w", err))
	}
	result := Text(string(data))
	result.Structured = data
	return result, nil
}

// signature is a tool's spec with its input schema ready for use.
type signature struct {
	specs []Spec
	input *jsonschema.Resolved
}

func compile[In any](spec Spec) (*signature, error) {
	if len(spec.Input) == 0 {
		inferred, err := jsonschema.For[In](nil)
		if err != nil {
			return nil, err
		}
		spec.Input, err = json.Marshal(inferred)
		if err != nil {
			return nil, err
		}
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(spec.Input, &schema); err != nil {
		return nil, err
	}
	if schema.Type != "object" {
		return nil, errors.New(`its type must be "object": take a struct or a map`)
	}
	input, err := schema.Resolve(nil)
	if err != nil {
		return nil, err
	}
	return &signature{specs: []Spec{spec}, input: input}, nil
}

func (s *signature) decode(arguments json.RawMessage, in any) error {
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	var fields map[string]any
	if err := json.Unmarshal(arguments, &fields); err != nil {
		return fmt.Errorf("want a JSON object: %w", err)
	}
	if err := s.checkCase(fields); err != nil {
		return err
	}
	if err := s.input.Validate(fields); err != nil {
		return err
	}
	return json.Unmarshal(arguments, in)
}

// checkCase refuses a name that differs from a property only by case. The schema
// would not check it, yet encoding/json would store it in that property's field.
func (s *signature) checkCase(fields map[string]any) error {
	properties := s.input.Schema().Properties
	for name := range fields {
		if properties[name] != nil {
			continue
		}
		for property := range properties {
			if strings.EqualFold(name, property) {
				return fmt.Errorf("%q must be spelled %q", name, property)
			}
		}
	}
	return nil
}
