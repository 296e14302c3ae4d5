package strictyaml

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/troupe/troupe/internal/text/suggest"
)

// Decoder reads nodes into Go values, and collects what is wrong.
//
// A struct's keys come from its json tags. The tag `is:"required"` wants a value,
// `is:"positive"` and `is:"nonnegative"` bound a number or duration, and `oneof:"a b"`
// lists a string's choices. A field of type [Position] gets the struct's position. A
// [json.RawMessage] or a *[Node] takes any value.
type Decoder struct {
	Problems Problems
	// Spellings maps other tools' keys, in lower case without _ and -, to ours. A key may
	// be dotted, and is suggested only where its first part is allowed.
	Spellings map[string][]string
	// Unknown, if set, is told of unknown keys, which are then not problems.
	Unknown func(Field)

	key string // the innermost key, for messages
}

// Unmarshaler is a type with more than one spelling. It sees no null and no unset variable.
type Unmarshaler interface {
	UnmarshalNode(d *Decoder, n *Node)
}

// Text is a string and where it was written.
type Text struct {
	Value    string
	Position Position
}

// UnmarshalNode implements [Unmarshaler].
func (t *Text) UnmarshalNode(d *Decoder, n *Node) {
	t.Position = n.Position
	d.Decode(n, &t.Value)
}

// Decode reads n into the value that target points at.
func (d *Decoder) Decode(n *Node, target any) {
	d.decode(n, reflect.ValueOf(target).Elem())
}

// Struct is Decode for a struct's own UnmarshalNode, which it does not call again.
func (d *Decoder) Struct(n *Node, target any) {
	d.fields(n, reflect.ValueOf(target).Elem())
}

func (d *Decoder) decode(n *Node, v reflect.Value) {
	if n == nil {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case **Node:
		*target = n
		return
	case *string:
		if n.Kind == Null { // an item of a list or map is taken as typed
			*target = n.Text
			return
		}
	}
	if n.Absent() || len(n.Unset) > 0 {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case Unmarshaler:
		target.UnmarshalNode(d, n)
	case *json.RawMessage:
		*target = n.JSON()
	default:
		d.byKind(n, v)
	}
}

// Absent reports whether the node gives no value: it is null, or its placeholders came to nothing.
func (n *Node) Absent() bool {
	return n.Is(Null) || n.source != "" && n.Text == "" && len(n.Unset) == 0
}

func (d *Decoder) byKind(n *Node, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem())
	case reflect.Struct:
		d.fields(n, v)
	case reflect.Slice:
		if d.Expect(n, List) {
			d.items(n, v)
		}
	case reflect.Map:
		if d.Expect(n, Map) {
			v.Set(reflect.MakeMapWithSize(v.Type(), len(n.Fields)))
			for _, f := range n.Fields {
				item := reflect.New(v.Type().Elem()).Elem()
				d.field(f, item, "")
				v.SetMapIndex(reflect.ValueOf(f.Key).Convert(v.Type().Key()), item)
			}
		}
	default:
		d.scalar(n, v)
	}
}

// items keeps every string of a list, and leaves out other items that have no value.
func (d *Decoder) items(n *Node, v reflect.Value) {
	v.Set(reflect.MakeSlice(v.Type(), 0, len(n.Items)))
	for _, item := range n.Items {
		if element := reflect.New(v.Type().Elem()).Elem(); element.Kind() == reflect.String || !item.Absent() {
			d.decode(item, element)
			v.Set(reflect.Append(v, element))
		}
	}
}

// Expect reports whether n is of a kind, and records a problem if not.
func (d *Decoder) Expect(n *Node, kind Kind) bool {
	if n.Kind != kind {
		names := [...]string{Null: "empty", Scalar: "a single value", List: "a list", Map: "a map"}
		examples := [...]string{List: " such as [a, b]", Map: " such as {key: value}"}
		d.Problems.Add(n.Position, "%s must be %s%s, not %s", d.subject(), names[kind], examples[kind], names[n.Kind])
	}
	return n.Kind == kind
}

func (d *Decoder) subject() string { return cmp.Or(d.key, "this") }

// Keys returns the fields of a struct type that a file may set, and their keys.
func Keys(t reflect.Type) (keys []string, fields []reflect.StructField) {
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			keys, fields = append(keys, key), append(fields, f)
		}
	}
	return keys, fields
}

func (d *Decoder) fields(n *Node, v reflect.Value) {
	if at := v.FieldByName("Position"); at.IsValid() && at.Type() == reflect.TypeFor[Position]() {
		at.Set(reflect.ValueOf(n.Position))
	}
	if !d.Expect(n, Map) {
		return
	}
	keys, fields := Keys(v.Type())
	var misspelt bool
	for _, f := range n.Fields {
		if i := slices.Index(keys, f.Key); i >= 0 {
			if f.Value.Kind != Null {
				d.field(f, v.FieldByIndex(fields[i].Index), fields[i].Tag)
			}
		} else if d.Unknown != nil {
			d.Unknown(f)
		} else {
			d.unknown(f, keys)
			misspelt = true
		}
	}
	for i, f := range fields {
		if !misspelt && f.Tag.Get("is") == "required" && n.Get(keys[i]).Absent() {
			d.Problems.Add(n.Position, "%s is missing", keys[i])
		}
	}
}

func (d *Decoder) field(f Field, v reflect.Value, tag reflect.StructTag) {
	outer, before := d.key, len(d.Problems)
	d.key = f.Key
	d.decode(f.Value, v)
	if len(d.Problems) == before && !f.Value.Absent() && len(f.Value.Unset) == 0 {
		d.checkTag(f.Value, reflect.Indirect(v), tag)
	}
	d.key = outer
}

func (d *Decoder) unknown(f Field, keys []string) {
	if i := strings.IndexAny(f.Key, ":= "); i >= 0 { // what follows may be a secret
		d.Problems.Add(f.Position,
			`unknown key that starts %q; write "key: value", and quote a value that holds a comma`, f.Key[:i+1])
		return
	}
	folded := strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, f.Key)
	for _, ours := range d.Spellings[folded] {
		if first, _, _ := strings.Cut(ours, "."); slices.Contains(keys, first) {
			d.Problems.Add(f.Position, "unknown key %q; did you mean %q?", f.Key, ours)
			return
		}
	}
	d.Problems.Add(f.Position, "unknown key %q%s", f.Key, suggest.Hint(f.Key, keys))
}
