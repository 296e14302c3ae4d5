package strictyaml

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// ParseTOML reads a TOML document. The library keeps no lines, so a position names the value's
// first two keys in their place. The node is nil if the text could not be read.
func ParseTOML(file, text string) (*Node, Problems) {
	var problems Problems
	var document map[string]any
	if err := toml.Unmarshal([]byte(text), &document); err != nil {
		at := Position{File: file}
		if failed, ok := errors.AsType[*toml.DecodeError](err); ok {
			at.Line, at.Column = failed.Position()
		}
		problems.Add(at, "%v", err)
		return nil, problems
	}
	root := fromTOML(document, Position{File: file}, 0, &problems)
	if problems != nil {
		return nil, problems
	}
	return root, nil
}

func fromTOML(value any, at Position, depth int, problems *Problems) *Node {
	if depth > MaxDepth {
		problems.Add(at, tooDeep, MaxDepth)
		return &Node{Position: at}
	}
	switch value := value.(type) {
	case map[string]any:
		n := NewMap(at)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			inner := at
			switch depth {
			case 0:
				inner.File += ": " + key
			case 1:
				inner.File += "." + key
			}
			n.Fields = append(n.Fields, Field{key, inner, fromTOML(value[key], inner, depth+1, problems)})
		}
		return n
	case []any:
		n := NewList(at)
		for _, item := range value {
			n.Append(fromTOML(item, at, depth+1, problems))
		}
		return n
	case string:
		return NewText(at, value)
	}
	return &Node{Kind: Scalar, Position: at, Text: fmt.Sprint(value), Plain: true}
}
