package contract

import (
	"errors"
	"fmt"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The validator remembers nothing that it has checked, so references can multiply its work. It may
// make baseSteps visits to a value, and stepsPerByte more for each byte of the value's JSON.
const (
	baseSteps    = 200_000
	stepsPerByte = 100
)

// boundReferences finds references that loop, or multiply, among the schemas of one value. It
// refuses them in a user's schema, and cuts them out of a server's.
func boundReferences(root *jsonschema.Schema, n *normalizer) error {
	if len(n.defs) == 0 {
		return nil
	}
	b := &bounder{mode: n.mode, sizes: map[*jsonschema.Schema]int{}, queue: []*jsonschema.Schema{root}}
	for len(b.queue) > 0 {
		next := b.queue[0]
		b.queue = b.queue[1:]
		if _, err := b.size(next); err != nil {
			return err
		}
	}
	return nil
}

type bounder struct {
	mode  mode
	sizes map[*jsonschema.Schema]int // 0 while it is being worked out
	queue []*jsonschema.Schema       // the schemas of properties and items
}

// size counts the subschemas that apply to a schema's own value.
func (b *bounder) size(s *jsonschema.Schema) (int, error) {
	if size, seen := b.sizes[s]; seen && size == 0 {
		return 0, errors.New("a $ref refers to itself without going into a property or an item")
	} else if seen {
		return size, nil
	}
	b.sizes[s] = 0
	b.queue = append(b.queue, ofOtherValues(s)...)
	total := 1
	var problem error
	for _, child := range ofSameValue(s) {
		size, err := b.size(child)
		total += size
		if err != nil {
			problem = err
		}
	}
	if total > maxSubschemas {
		problem = fmt.Errorf("the schema applies more than the limit of %d subschemas to one value", maxSubschemas)
	}
	if problem != nil && b.mode == lenient {
		s.Ref, s.Not, s.If, s.Then, s.Else = nil, nil, nil, nil, nil
		s.AllOf, s.AnyOf, s.DependentSchemas = nil, nil, nil
		total, problem = 1, nil
	}
	b.sizes[s] = min(total, maxSubschemas)
	return b.sizes[s], problem
}

func ofOtherValues(s *jsonschema.Schema) []*jsonschema.Schema {
	additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
	found := appendPresent(slices.Clone(s.PrefixItems), s.Items2020, s.Contains, s.UnevaluatedItems)
	found = appendPresent(found, additional, s.PropertyNames, s.UnevaluatedProperties)
	for _, property := range s.Properties {
		found = append(found, property)
	}
	for _, property := range s.PatternProperties {
		found = append(found, property)
	}
	return found
}

// affordable reports whether the validator can check a value within its steps. Under a recursive
// union, such as a filter of ands and ors, each level of the value multiplies them.
func affordable(root *jsonschema.Schema, value any, size int) bool {
	steps := baseSteps + stepsPerByte*size
	var visit func(s *jsonschema.Schema, value any)
	visit = func(s *jsonschema.Schema, value any) {
		steps--
		if steps < 0 || s.Types != nil && *s.Types&typeOf(value) == 0 {
			return
		}
		for _, same := range ofSameValue(s) {
			visit(same, value)
		}
		switch value := value.(type) {
		case map[string]any:
			for name, member := range value {
				for _, property := range appendPresent(ofProperty(nil, s, name), s.UnevaluatedProperties) {
					visit(property, member)
				}
			}
		case []any:
			for i, member := range value {
				for _, item := range appendPresent(nil, ofItem(s, i), s.Contains, s.UnevaluatedItems) {
					visit(item, member)
				}
			}
		}
	}
	visit(root, value)
	return steps >= 0
}
