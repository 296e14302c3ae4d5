package contract

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Closed reports whether the contract holds only enums, booleans and numbers, in objects and arrays or alone.
func (c *Contract) Closed() bool { return c != nil && c.choices != nil }

// OnlyChoices reports whether a value has no words of its writer's: each key and string in it is one
// that a Closed contract spells out. The value is looked at, since a contract lets in any key that it
// does not forbid. A text that is not JSON counts as one string.
func OnlyChoices(value string, contracts ...*Contract) bool {
	anyClosed := false
	for _, c := range contracts {
		anyClosed = anyClosed || c.Closed()
	}
	isChoice := func(word string) bool {
		for _, c := range contracts {
			if c.Closed() && c.choices[word] {
				return true
			}
		}
		return false
	}
	if !anyClosed || !json.Valid([]byte(value)) {
		return isChoice(value)
	}
	// Tokens show a key that is given twice, which decoding would hide.
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		if word, isText := token.(string); isText && !isChoice(word) {
			return false
		}
	}
}

// wordsOf returns the keys and strings that a schema spells out, or nil if it leaves room for free text.
func wordsOf(root *jsonschema.Schema) map[string]bool {
	w := choiceWalk{words: map[string]bool{}, seen: map[*jsonschema.Schema]bool{}}
	if !w.closed(root) {
		return nil
	}
	return w.words
}

type choiceWalk struct {
	words map[string]bool
	seen  map[*jsonschema.Schema]bool // whether each is closed
}

func (w choiceWalk) closed(s *jsonschema.Schema) bool {
	if s == nil {
		return false
	}
	if closed, seen := w.seen[s]; seen {
		return closed
	}
	w.seen[s] = true // for a schema that refers to itself
	w.seen[s] = w.judge(s)
	return w.seen[s]
}

func (w choiceWalk) judge(s *jsonschema.Schema) bool {
	switch {
	case s.Bool != nil:
		return !*s.Bool
	case s.Const != nil:
		w.add(*s.Const)
		return true
	case s.Enum != nil:
		w.add(s.Enum.Values)
		return true
	}
	// A value meets all of these, so any one closes it. Each is walked, for its words.
	closed := w.closedByType(s)
	for _, part := range append([]*jsonschema.Schema{s.Ref}, s.AllOf...) {
		closed = w.closed(part) || closed
	}
	for _, branches := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		closed = len(branches) > 0 && w.all(branches) || closed
	}
	return closed
}

func (w choiceWalk) closedByType(s *jsonschema.Schema) bool {
	if s.Types == nil {
		return false
	}
	var inside []*jsonschema.Schema
	for _, kind := range s.Types.ToStrings() {
		switch kind {
		case "string":
			return false
		case "array":
			inside = append(inside, s.PrefixItems...)
			if s.Items2020 != nil || len(s.PrefixItems) == 0 {
				inside = append(inside, s.Items2020)
			}
		case "object":
			_, invitesKeys := s.AdditionalProperties.(*jsonschema.Schema)
			if invitesKeys || len(s.PatternProperties) > 0 || len(s.Properties) == 0 {
				return false
			}
			for key, property := range s.Properties {
				w.words[key] = true
				inside = append(inside, property)
			}
		}
	}
	return w.all(inside)
}

func (w choiceWalk) all(schemas []*jsonschema.Schema) bool {
	for _, s := range schemas {
		if !w.closed(s) {
			return false
		}
	}
	return true
}

func (w choiceWalk) add(value any) {
	switch value := value.(type) {
	case string:
		w.words[value] = true
	case []any:
		for _, item := range value {
			w.add(item)
		}
	case map[string]any:
		for key, member := range value {
			w.words[key] = true
			w.add(member)
		}
	}
}
