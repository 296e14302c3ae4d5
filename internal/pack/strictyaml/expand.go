package strictyaml

import (
	"errors"
	"fmt"
	"strings"
)

const (
	maxDefaultDepth  = 8        // placeholders within defaults
	maxExpandedBytes = 16 << 20 // that variables may add to one tree
)

// Expand replaces ${VAR}, ${VAR:default} and ${VAR:-default} in every value of the tree;
// $${ stands for ${. A variable's value is never expanded. An empty variable counts as
// unset, and one with no default is recorded in its node's Unset.
func Expand(root *Node, getenv func(string) string) (problems Problems) {
	e := expander{getenv: getenv}
	root.Walk(func(n *Node) {
		if n.Verbatim || !strings.Contains(n.Text, "${") || e.added > maxExpandedBytes {
			return
		}
		e.node = n
		text, err := e.expand(n.Text, 0)
		if err != nil {
			problems.Add(n.Position, "%v", err)
			n.Unset.Add(n.Position, "%v", err) // so that nothing reads it
		}
		n.source, n.Text, n.Verbatim = n.Text, text, true
		if len(n.Unset) > 0 {
			n.Text = ""
		}
	})
	return problems
}

type expander struct {
	getenv func(string) string
	node   *Node
	added  int
}

func (e *expander) expand(text string, depth int) (string, error) {
	if depth > maxDefaultDepth {
		return "", fmt.Errorf("defaults are nested deeper than the limit of %d levels", maxDefaultDepth)
	}
	var b strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		b.WriteString(before)
		if !found {
			return b.String(), nil
		}
		if strings.HasSuffix(before, "$") {
			b.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			return "", errors.New("a placeholder has no closing }; write $${ for a literal ${")
		}
		value, err := e.resolve(after[:end], depth)
		if err != nil {
			return "", err
		}
		b.WriteString(value)
		text = after[end+1:]
	}
}

func closingBrace(s string) int {
	open := 1
	for i := range len(s) {
		switch s[i] {
		case '{':
			open++
		case '}':
			open--
			if open == 0 {
				return i
			}
		}
	}
	return -1
}

func (e *expander) resolve(placeholder string, depth int) (string, error) {
	for _, prefix := range []string{"env:", "env."} { // as editors spell it
		placeholder = strings.TrimPrefix(placeholder, prefix)
	}
	name, fallback, hasDefault := strings.Cut(placeholder, ":")
	if !IsVariableName(name) {
		return "", errors.New("a placeholder is ${NAME} or ${NAME:default}; write $${ for a literal ${")
	}
	value := e.getenv(name)
	e.added += len(value)
	if e.added > maxExpandedBytes {
		return "", fmt.Errorf("placeholders expand past the limit of %d bytes", maxExpandedBytes)
	}
	if value == "" && hasDefault {
		return e.expand(strings.TrimPrefix(fallback, "-"), depth+1)
	}
	if value == "" {
		e.node.Unset.Add(e.node.Position, "%s is not set; set it in the environment or in a pack's .env", name)
	}
	return value, nil
}

// IsVariableName reports whether name can be that of an environment variable.
func IsVariableName(name string) bool {
	for i, r := range name {
		if letter := r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'; !letter && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return name != ""
}
