package replay

import (
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/textfile"
)

// flowWidth is the longest map or list that is written on one line.
const flowWidth = 90

// Write replaces the file at path with a test, less the secrets. The comments of the file stay.
func (t *Test) Write(path string, secrets *redact.Redactor) error {
	old, _ := strictyaml.ReadText(path, MaxFileBytes) // there may be none
	data, err := t.encode(old, secrets)
	if err != nil {
		return err
	}
	return textfile.Write(path, data)
}

// encode returns a test as YAML, with the comments of an older text.
func (t *Test) encode(older string, secrets *redact.Redactor) ([]byte, error) {
	data, err := plainjson.Marshal(t)
	if err != nil {
		return nil, err
	}
	data, _ = secrets.JSON(data)
	root, problems := strictyaml.ParseJSON("", string(data))
	if problems != nil {
		return nil, runner.Invalid("the run cannot be saved: %s; save one of its children", problems[0].Message)
	}
	document := &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{toYAML(root)}}
	document.Content[0].Style = 0
	var old yaml.Node
	if older != "" && yaml.Unmarshal([]byte(older), &old) == nil && len(old.Content) > 0 {
		if keys := old.Content[0].Content; len(keys) > 0 && old.HeadComment == "" && keys[0].Value != "version" {
			old.HeadComment, keys[0].HeadComment = keys[0].HeadComment, "" // it heads the file, whichever key now comes first
		}
		keepComments(&old, document)
	}
	data, err = yaml.Dump(document,
		yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1), yaml.WithUnicode(true))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileBytes {
		return nil, runner.Invalid("the test would be %d bytes, and the limit is %d", len(data), MaxFileBytes)
	}
	return data, nil
}

func toYAML(n *strictyaml.Node) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	switch {
	case n.Kind == strictyaml.Null:
		y.Value = "null"
		return y
	case n.Kind == strictyaml.Scalar && n.Plain:
		return y
	case n.Kind == strictyaml.Scalar:
		return textToYAML(n.Text)
	case n.Kind == strictyaml.List:
		y.Kind = yaml.SequenceNode
	default:
		y.Kind = yaml.MappingNode
	}
	for _, item := range n.Items {
		y.Content = append(y.Content, toYAML(item))
	}
	for _, f := range n.Fields {
		y.Content = append(y.Content, textToYAML(f.Key), toYAML(f.Value))
	}
	isMap := func(item *strictyaml.Node) bool { return item.Kind == strictyaml.Map }
	if roomLeft(y, flowWidth) >= 0 && !slices.ContainsFunc(n.Items, isMap) {
		y.Style = yaml.FlowStyle
	}
	return y
}

// roomLeft returns what remains of room once y is on one line. It is negative if y does not fit.
func roomLeft(y *yaml.Node, room int) int {
	room -= len(y.Value) + len(", ")
	if y.Style == yaml.LiteralStyle || y.Style == 0 && len(y.Content) > 0 && room < flowWidth-len(", ") {
		return -1
	}
	for i := 0; i < len(y.Content) && room >= 0; i++ {
		room = roomLeft(y.Content[i], room)
	}
	return room
}

// textToYAML picks the plainest style that reads back as the same text.
func textToYAML(text string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	unprintable := strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
	switch {
	case unprintable || text == "" || unicode.IsSpace(rune(text[0])) || strings.HasSuffix(text, "\n\n"):
		y.Style = yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		y.Style = yaml.LiteralStyle
	case text == "<<" || (&strictyaml.Node{Kind: strictyaml.Scalar, Text: text, Plain: true}).JSON()[0] != '"':
		y.Style = yaml.DoubleQuotedStyle
	}
	return y
}

// keepComments copies the comments of old to the same places in y.
func keepComments(old, y *yaml.Node) (found bool) {
	y.HeadComment, y.LineComment, y.FootComment = old.HeadComment, old.LineComment, old.FootComment
	inside := false
	switch {
	case old.Kind != y.Kind:
	case y.Kind == yaml.MappingNode:
		keys := map[string]int{}
		for i := 0; i < len(old.Content); i += 2 {
			keys[old.Content[i].Value] = i
		}
		for i := 0; i < len(y.Content); i += 2 {
			if j, ok := keys[y.Content[i].Value]; ok {
				inside = keepComments(old.Content[j], y.Content[i]) || inside
				inside = keepComments(old.Content[j+1], y.Content[i+1]) || inside
			} else if j, ok := keys["call"]; ok && y.Content[i].Value == "calls" {
				inside = keepComments(old.Content[j], y.Content[i]) || inside
				inside = keepComments(&yaml.Node{Kind: yaml.SequenceNode, Content: old.Content[j+1 : j+2]}, y.Content[i+1]) || inside
			}
		}
	default:
		for i := range min(len(old.Content), len(y.Content)) {
			inside = keepComments(old.Content[i], y.Content[i]) || inside
		}
	}
	if inside {
		y.Style = 0
	}
	// After a value that now takes several lines, a comment would land on whatever follows.
	if len(y.Content) > 0 && y.Style == 0 && y.HeadComment == "" {
		y.HeadComment, y.LineComment = y.LineComment, ""
	}
	return inside || y.HeadComment+y.LineComment+y.FootComment != ""
}
