// Package strictyaml reads YAML and JSON into Go values. It refuses unknown and duplicate
// keys, and reports every problem at once, each with its position.
//
// A file is parsed into a tree of [Node], which can be merged with another and have its
// placeholders expanded, and is then read by a [Decoder].
package strictyaml

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/text/textfile"
)

// The limits of one file.
const (
	MaxDepth      = 64      // levels of nesting
	maxAliasNodes = 100_000 // values that aliases may stand for, in all
	maxAliasBytes = 8 << 20 // and the size of their text
)

// Kind says what a node holds.
type Kind int

// The kinds of node.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is a value and where it was written. Its methods accept a nil Node, which is null.
type Node struct {
	Kind     Kind
	Position Position
	Text     string // of a scalar; for null, how YAML spelled it
	Plain    bool   // the scalar had no quotes, so it may be a number or a boolean
	Verbatim bool   // Expand leaves it alone
	Items    []*Node
	Fields   []Field
	Unset    Problems // the scalar's variables that are not set; it then decodes as the zero value

	source string // Text before it was expanded; unlike Text, it holds nothing from the environment
}

// Field is an entry of a map.
type Field struct {
	Key      string
	Position Position
	Value    *Node
}

// NewMap returns an empty map.
func NewMap(at Position) *Node { return &Node{Kind: Map, Position: at} }

// NewList returns an empty list.
func NewList(at Position) *Node { return &Node{Kind: List, Position: at} }

// NewText returns a scalar, as if it were in quotes.
func NewText(at Position, text string) *Node { return &Node{Kind: Scalar, Position: at, Text: text} }

// ReadFile parses a file of at most maxBytes: as JSON if it is named so, and else as YAML.
func ReadFile(path string, maxBytes int64) (*Node, Problems) {
	text, problems := ReadText(path, maxBytes)
	if problems != nil {
		return nil, problems
	}
	return ParseNamed(path, text)
}

// ReadText is [textfile.Read] with its error as a problem.
func ReadText(path string, maxBytes int64) (string, Problems) {
	text, err := textfile.Read(path, maxBytes)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return "", Problems{{Position{File: path}, failed.Err.Error()}}
	}
	return text, nil
}

// ParseNamed calls [ParseJSON] or [Parse], as the file's name suggests.
func ParseNamed(file, text string) (*Node, Problems) {
	if strings.HasPrefix(strings.ToLower(filepath.Ext(file)), ".json") {
		return ParseJSON(file, text)
	}
	return Parse(file, text)
}

// Is reports whether the node is of a kind.
func (n *Node) Is(kind Kind) bool {
	return n == nil && kind == Null || n != nil && n.Kind == kind
}

// Get returns the value of a map's key, or nil.
func (n *Node) Get(key string) *Node {
	if i := n.index(key); i >= 0 {
		return n.Fields[i].Value
	}
	return nil
}

func (n *Node) index(key string) int {
	if n == nil {
		return -1
	}
	return slices.IndexFunc(n.Fields, func(f Field) bool { return f.Key == key })
}

// Set gives a map's key a value, and returns the map.
func (n *Node) Set(key string, value *Node) *Node {
	if i := n.index(key); i >= 0 {
		n.Fields[i].Value = value
	} else {
		n.Fields = append(n.Fields, Field{key, value.Position, value})
	}
	return n
}

// Append adds items to a list.
func (n *Node) Append(items ...*Node) { n.Items = append(n.Items, items...) }

// Take removes a map's key, and returns its value or nil.
func (n *Node) Take(key string) *Node {
	value := n.Get(key)
	if i := n.index(key); i >= 0 {
		n.Fields = slices.Delete(n.Fields, i, i+1)
	}
	return value
}

// Under returns a new map that holds n as its only value.
func (n *Node) Under(key string) *Node {
	return NewMap(n.Position).Set(key, n)
}

// AsList returns a new list that holds n as its only item.
func (n *Node) AsList() *Node {
	return &Node{Kind: List, Position: n.Position, Items: []*Node{n}}
}

// Walk visits n and every node in it.
func (n *Node) Walk(visit func(*Node)) {
	if n == nil {
		return
	}
	visit(n)
	for _, item := range n.Items {
		item.Walk(visit)
	}
	for _, f := range n.Fields {
		f.Value.Walk(visit)
	}
}

// AllUnset returns the unset variables anywhere in n.
func (n *Node) AllUnset() (unset Problems) {
	n.Walk(func(n *Node) { unset = append(unset, n.Unset...) })
	return unset
}

// Merge lays over on base, which it changes. Maps merge, and anything else replaces.
// A key with no value changes nothing, and one set to null is removed.
func Merge(base, over *Node) *Node {
	if over == nil || over.Kind == Null && over.Text == "" {
		return base
	}
	if !base.Is(Map) || !over.Is(Map) {
		return over
	}
	places := make(map[string]int, len(base.Fields))
	for i, f := range base.Fields {
		places[f.Key] = i
	}
	for _, f := range over.Fields {
		i, exists := places[f.Key]
		switch removes := f.Value.Kind == Null && f.Value.Text != ""; {
		case exists && removes:
			base.Fields[i].Value = nil
		case exists:
			base.Fields[i].Value = Merge(base.Fields[i].Value, f.Value)
		case !removes:
			base.Fields = append(base.Fields, f)
		}
	}
	base.Fields = slices.DeleteFunc(base.Fields, func(f Field) bool { return f.Value == nil })
	return base
}

// keySet finds a map's duplicate keys.
type keySet map[string]Position

func (s keySet) add(f Field, problems *Problems) bool {
	if first, ok := s[f.Key]; ok {
		problems.Add(f.Position, "%q is already set on line %d", f.Key, first.Line)
		return false
	}
	s[f.Key] = f.Position
	return true
}
