package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Parse reads one YAML document, with its aliases and merge keys resolved.
// The node is nil if the text could not be read to its end.
func Parse(file, text string) (*Node, Problems) {
	if countValues(text) > maxValues {
		const tooMany = "the file has more than the limit of %d values: split it, or give long data as text"
		return nil, Problems{{Position{File: file}, fmt.Sprintf(tooMany, maxValues)}}
	}
	p := &parser{file: file}
	root := &Node{Position: Position{file, 1, 1}}
	for dec := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := dec.Decode(&document); errors.Is(err, io.EOF) {
			return root, p.problems
		} else if err != nil {
			return nil, Problems{syntaxProblem(file, text, err)}
		}
		for _, content := range document.Content {
			switch n := p.convert(content, 0, false); {
			case p.stopped:
				return nil, p.problems
			case root.Kind == Null:
				root = n
			case n.Kind != Null:
				p.problems.Add(n.Position, "a second YAML document starts here; a file holds one")
				return root, p.problems
			}
		}
	}
}

func syntaxProblem(file, text string, err error) Problem {
	failed, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Problem{Position{File: file}, err.Error()}
	}
	p := Problem{Position{file, failed.Mark.Line, max(failed.Mark.Column, 1)}, failed.Message}
	line := ""
	if lines := strings.Split(text, "\n"); p.Position.Line > 0 && p.Position.Line <= len(lines) {
		line = lines[p.Position.Line-1]
	}
	switch {
	case strings.Contains(p.Message, "unknown anchor"): // its name may be a password
		p.Message = "this alias has no anchor; quote a value that starts with *"
	case strings.Contains(p.Message, parserGaveUp):
		p.Message = fmt.Sprintf(tooDeep, MaxDepth)
	case strings.HasPrefix(line, "```"):
		p.Message += "; remove the Markdown fence"
	case strings.Contains(text, "\u00a0"):
		number := strings.Count(text[:strings.Index(text, "\u00a0")], "\n") + 1
		p.Message += fmt.Sprintf("; line %d has a no-break space, which YAML does not take for a space", number)
	case strings.Contains(line, "${") && strings.Contains(failed.ContextMsg, "flow"):
		p.Message += `; inside [ ] or { }, put quotes around a placeholder: "${NAME}"`
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		p.Message += "; indent with spaces, not tabs"
	case strings.Contains(p.Message, "mapping values are not allowed"):
		p.Message += `; check the indentation, and quote a value that holds ": "`
	case strings.Contains(failed.ContextMsg, "alias"), strings.Contains(p.Message, "cannot start any token"):
		p.Message += "; quote a value that starts with *, @, % or `"
	case strings.Contains(line, `\`) && strings.Contains(failed.ContextMsg, "quoted scalar"):
		p.Message += `; a \ needs 'single quotes'`
	case failed.ContextMark.Line > 0 && failed.ContextMark.Line != failed.Mark.Line:
		p.Message += " (" + failed.ContextMsg + " from " + failed.ContextMark.String() + ")"
	}
	return p
}

// parserGaveUp is how the YAML and JSON parsers word their own, far higher, limit on nesting.
const parserGaveUp = "exceeded max depth"

type parser struct {
	file       string
	problems   Problems
	aliasNodes int
	aliasBytes int
	stopped    bool // a limit was passed
}

func (p *parser) convert(y *yaml.Node, depth int, aliased bool) *Node {
	n := &Node{Position: Position{p.file, y.Line, y.Column}}
	if !p.withinLimits(y, n.Position, depth, aliased) {
		return n
	}
	if y.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(y.ShortTag(), "!!") {
		p.problems.Add(n.Position, "YAML tags are not supported; quote a value that starts with !")
	}
	switch y.Kind {
	case yaml.AliasNode:
		return p.convert(y.Alias, depth, true)
	case yaml.SequenceNode:
		n.Kind = List
		for _, item := range y.Content {
			n.Items = append(n.Items, p.convert(item, depth+1, aliased))
		}
	case yaml.MappingNode:
		n.Kind, n.Fields = Map, p.fields(y, depth+1, aliased)
	default:
		n.Text = y.Value
		n.Plain = y.Style == 0 || y.Style == yaml.TaggedStyle && y.ShortTag() != "!!str"
		if y.ShortTag() != "!!null" {
			n.Kind = Scalar
		}
	}
	return n
}

func (p *parser) withinLimits(y *yaml.Node, at Position, depth int, aliased bool) bool {
	if aliased {
		p.aliasNodes++
		p.aliasBytes += len(y.Value)
	}
	switch {
	case p.stopped:
	case depth > MaxDepth:
		p.problems.Add(at, tooDeep, MaxDepth)
	case p.aliasNodes > maxAliasNodes || p.aliasBytes > maxAliasBytes:
		p.problems.Add(at, "aliases expand past the limit of %d values or %d bytes", maxAliasNodes, maxAliasBytes)
	default:
		return true
	}
	p.stopped = true
	return false
}

const tooDeep = "values are nested deeper than the limit of %d levels"

func (p *parser) fields(y *yaml.Node, depth int, aliased bool) []Field {
	var fields []Field
	var merged []*Node
	seen := keySet{}
	for i := 0; i+1 < len(y.Content) && !p.stopped; i += 2 {
		key, value := p.convert(y.Content[i], depth, aliased), p.convert(y.Content[i+1], depth, aliased)
		switch f := (Field{key.Text, key.Position, value}); {
		case key.Kind == List || key.Kind == Map:
			p.problems.Add(key.Position, "a key must be text; quote a value that starts with {{")
		case key.Text == "<<" && key.Plain && value.Kind == List:
			merged = append(merged, value.Items...)
		case key.Text == "<<" && key.Plain:
			merged = append(merged, value)
		case seen.add(f, &p.problems):
			fields = append(fields, f)
		}
	}
	for _, m := range merged {
		if m.Kind != Map && !p.stopped {
			p.problems.Add(m.Position, "only a map can be merged with <<")
		}
		for _, f := range m.Fields {
			if _, overridden := seen[f.Key]; !overridden {
				seen[f.Key] = f.Position
				fields = append(fields, f)
			}
		}
	}
	return fields
}
