package replay

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/pack"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/model"
)

// JSON is any value, digit for digit. It is written as YAML or, if YAML would change it
// (a key given twice, very deep nesting), as {$json: TEXT}.
type JSON []byte

const (
	verbatimKey = "$json"
	// maxValueDepth leaves the rest of a file's levels to the runs around a value.
	maxValueDepth = 20
)

// MarshalJSON implements json.Marshaler.
func (j JSON) MarshalJSON() ([]byte, error) {
	n, problems := strictyaml.ParseJSON("", string(j))
	if problems != nil || n.Is(strictyaml.Null) || depth(n) > maxValueDepth || n.Get(verbatimKey) != nil {
		return plainjson.Marshal(map[string]string{verbatimKey: string(j)})
	}
	return j, nil
}

func depth(n *strictyaml.Node) (deepest int) {
	for _, item := range n.Items {
		deepest = max(deepest, 1+depth(item))
	}
	for _, f := range n.Fields {
		deepest = max(deepest, 1+depth(f.Value))
	}
	return deepest
}

// UnmarshalNode implements strictyaml.Unmarshaler.
func (j *JSON) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	switch text := n.Get(verbatimKey); {
	case text == nil:
		*j = JSON(n.JSON())
	case len(n.Fields) == 1 && json.Valid([]byte(text.Text)):
		*j = JSON(text.Text)
	default:
		d.Problems.Add(n.Position, "%s stands alone, and holds JSON in quotes", verbatimKey)
	}
}

// decode returns the value with its numbers as they were written.
func (j JSON) decode() (v any) {
	dec := json.NewDecoder(bytes.NewReader(j))
	dec.UseNumber()
	_ = dec.Decode(&v) // what is not JSON is absent, and so nil
	return v
}

// equals ignores the order of keys and the spelling of numbers.
func (j JSON) equals(other JSON) bool {
	return bytes.Equal(j, other) || j.within(other) && other.within(j)
}

// within is equals, except that the objects of other may have more keys.
func (j JSON) within(other JSON) bool { return within(j.decode(), other.decode()) }

func within(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		object, ok := whole.(map[string]any)
		for key, value := range part {
			if other, has := object[key]; !has || !within(value, other) {
				return false
			}
		}
		return ok
	case []any:
		list, ok := whole.([]any)
		ok = ok && len(list) == len(part)
		for i := 0; ok && i < len(part); i++ {
			ok = within(part[i], list[i])
		}
		return ok
	case json.Number:
		other, ok := whole.(json.Number)
		return ok && sameNumber(part, other)
	}
	return part == whole
}

func sameNumber(a, b json.Number) bool {
	const precision = 512 // bits
	x, _, errA := big.ParseFloat(string(a), 10, precision, big.ToNearestEven)
	y, _, errB := big.ParseFloat(string(b), 10, precision, big.ToNearestEven)
	return a == b || errA == nil && errB == nil && x.Cmp(y) == 0
}

// Content is text and media. It is written as a text, or as a list of texts and media.
// A map, or any other list, stands for its JSON, as text.
type Content []model.Part

type media struct {
	MIME   string `json:"mime" is:"required"`
	Name   string `json:"name,omitempty"`
	Base64 string `json:"base64"`
}

// contentOf keeps the text and media of parts.
func contentOf(parts []model.Part) (c Content) {
	for _, p := range parts {
		if p.Type == model.TextPart || p.Type == model.MediaPart {
			c = append(c, model.Part{Type: p.Type, Text: p.Text, MIME: p.MIME, Name: p.Name, Data: p.Data})
		}
	}
	return c
}

// MarshalJSON implements json.Marshaler.
func (c Content) MarshalJSON() ([]byte, error) {
	items := make([]any, len(c))
	for i, p := range c {
		items[i] = p.Text
		if p.Type == model.MediaPart {
			items[i] = media{p.MIME, p.Name, base64.StdEncoding.EncodeToString(p.Data)}
		}
	}
	if len(c) == 1 && c[0].Type == model.TextPart {
		return plainjson.Marshal(items[0])
	}
	return plainjson.Marshal(items)
}

// UnmarshalNode implements strictyaml.Unmarshaler.
func (c *Content) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	if n.Kind == strictyaml.Map || slices.ContainsFunc(n.Items, isData) {
		*c = Content{model.Text(string(n.JSON()))}
		return
	}
	*c = Content{}
	for _, item := range asList(n).Items {
		if item.Kind == strictyaml.Scalar {
			*c = append(*c, model.Text(item.Text))
			continue
		}
		var m media
		d.Decode(item, &m)
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(m.Base64), ""))
		if err != nil {
			d.Problems.Add(item.Position, "base64 cannot be read: %v", err)
		}
		*c = append(*c, model.Part{Type: model.MediaPart, MIME: m.MIME, Name: m.Name, Data: data})
	}
}

// isData reports whether an item of a list is neither a text nor media.
func isData(n *strictyaml.Node) bool { return n.Get("base64") == nil && n.JSON()[0] != '"' }

func asList(n *strictyaml.Node) *strictyaml.Node {
	if n.Kind == strictyaml.List {
		return n
	}
	return n.AsList()
}

// Texts is one text or a list of them.
type Texts []string

// UnmarshalNode implements strictyaml.Unmarshaler.
func (t *Texts) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Decode(asList(n), (*[]string)(t))
}

// Duration is written as in a pack.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (t Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(t).String()), nil }

// UnmarshalNode implements strictyaml.Unmarshaler.
func (t *Duration) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	d.Decode(n, (*time.Duration)(t))
}

// Limits are written as in a pack.
type Limits journal.Limits

// MarshalJSON implements json.Marshaler.
func (l Limits) MarshalJSON() ([]byte, error) {
	others := journal.Limits(l)
	others.Time = 0
	return plainjson.Marshal(struct {
		journal.Limits
		Duration Duration `json:"time,omitempty"`
	}{others, Duration(l.Time)})
}

// UnmarshalNode implements strictyaml.Unmarshaler.
func (l *Limits) UnmarshalNode(d *strictyaml.Decoder, n *strictyaml.Node) {
	var limits pack.Limits
	d.Decode(n, &limits)
	*l = Limits(app.Limits(limits))
}

func sameJSONText(a, b string) bool {
	return json.Valid([]byte(a)) && json.Valid([]byte(b)) && JSON(a).equals(JSON(b))
}
