package strictyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tidwall/jsonc"

	"github.com/troupe/troupe/internal/text/plainjson"
)

// ParseJSON reads JSON, which may have comments and trailing commas.
// The node is nil if the text could not be read to its end.
func ParseJSON(file, text string) (*Node, Problems) {
	data := jsonc.ToJSON([]byte(text)) // keeps every offset
	p := &jsonParser{data: data, at: Position{file, 1, 1}, dec: json.NewDecoder(bytes.NewReader(data))}
	if wrong, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		message := "this is not valid JSON: " + wrong.Error()
		if strings.Contains(message, parserGaveUp) {
			message = fmt.Sprintf(tooDeep, MaxDepth)
		} else if strings.Contains(message, "escape") {
			message += `; write \\ for each \`
		}
		return nil, Problems{{p.advance(int(wrong.Offset) - 1), message}}
	}
	p.dec.UseNumber()
	n, ok := p.value(0)
	if !ok {
		return nil, p.problems
	}
	return n, p.problems
}

// jsonParser reads text that is known to be valid.
type jsonParser struct {
	data     []byte
	dec      *json.Decoder
	offset   int
	at       Position // of offset
	problems Problems
}

func (p *jsonParser) advance(to int) Position {
	for ; p.offset < to; p.offset++ {
		if b := p.data[p.offset]; b == '\n' {
			p.at.Line, p.at.Column = p.at.Line+1, 1
		} else if utf8.RuneStart(b) {
			p.at.Column++
		}
	}
	return p.at
}

func (p *jsonParser) next() (json.Token, Position) {
	rest := bytes.TrimLeft(p.data[p.dec.InputOffset():], " \t\r\n,:")
	token, _ := p.dec.Token()
	return token, p.advance(len(p.data) - len(rest))
}

func (p *jsonParser) value(depth int) (*Node, bool) {
	token, at := p.next()
	if depth > MaxDepth {
		p.problems.Add(at, tooDeep, MaxDepth)
		return nil, false
	}
	n := &Node{Position: at}
	switch token := token.(type) {
	case json.Delim:
		n.Kind = List
		if token == '{' {
			n.Kind = Map
		}
		return n, p.contents(n, depth+1)
	case string:
		n.Kind, n.Text = Scalar, token
	case json.Number, bool:
		n.Kind, n.Text, n.Plain = Scalar, fmt.Sprint(token), true
	}
	return n, true
}

func (p *jsonParser) contents(n *Node, depth int) bool {
	for seen := (keySet{}); p.dec.More(); {
		var f Field
		if n.Kind == Map {
			key, at := p.next()
			f.Key, f.Position = fmt.Sprint(key), at
		}
		var ok bool
		f.Value, ok = p.value(depth)
		if !ok {
			return false
		}
		if n.Kind == List {
			n.Items = append(n.Items, f.Value)
		} else if seen.add(f, &p.problems) {
			n.Fields = append(n.Fields, f)
		}
	}
	p.next()
	return true
}

// JSON returns the node as compact JSON, with its keys in order and its numbers exact.
func (n *Node) JSON() json.RawMessage {
	var b bytes.Buffer
	n.writeJSON(&b)
	return b.Bytes()
}

func (n *Node) writeJSON(b *bytes.Buffer) {
	switch {
	case n.Is(Null):
		b.WriteString("null")
	case n.Kind == List:
		b.WriteByte('[')
		for i, item := range n.Items {
			b.WriteString(","[:min(i, 1)])
			item.writeJSON(b)
		}
		b.WriteByte(']')
	case n.Kind == Map:
		b.WriteByte('{')
		for i, f := range n.Fields {
			b.WriteString(","[:min(i, 1)])
			writeString(b, f.Key)
			b.WriteByte(':')
			f.Value.writeJSON(b)
		}
		b.WriteByte('}')
	default:
		if literal, ok := n.literal(); ok {
			b.WriteString(literal)
		} else {
			writeString(b, n.Text)
		}
	}
}

// yamlNumber leaves out leading zeros, so that a code such as 007 stays text.
var yamlNumber = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:\+|(-))?(?:(0|[1-9]\d*)(?:(\.\d+)|\.)?|(\.\d+))([eE][-+]?\d+)?$`)
})

// literal spells a plain boolean or number as JSON does.
func (n *Node) literal() (string, bool) {
	if !n.Plain {
		return "", false
	}
	if word := strings.ToLower(n.Text); word == "true" || word == "false" {
		return word, true
	}
	m := yamlNumber().FindStringSubmatch(n.Text)
	if m == nil {
		return "", false
	}
	if m[4] != "" {
		m[2], m[3] = "0", m[4]
	}
	return m[1] + m[2] + m[3] + m[5], true
}

func writeString(b *bytes.Buffer, s string) {
	quoted, _ := plainjson.Marshal(s) // a string always encodes
	b.Write(quoted)
}
