// Package frontmatter finds the YAML at the top of a Markdown file, as agents and skills have it.
package frontmatter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Split parts a file, and reports false if its front matter is not closed. The opening line stays with
// the front matter, so that its lines keep their numbers.
func Split(text string) (front, body string, ok bool) {
	opened, offset := false, 0
	for line := range strings.Lines(text) {
		trimmed := strings.TrimRight(line, " \t\n")
		switch {
		case opened && (trimmed == "---" || trimmed == "..."):
			return text[:offset], text[offset+len(line):], true
		case trimmed == "---":
			opened = true
		case !opened && trimmed != "":
			return "", text, true
		}
		offset += len(line)
	}
	return "", "", !opened
}

// QuoteDescription quotes the description, which runs to the next key that is not inside an
// <example>. The other lines keep their numbers.
func QuoteDescription(front string) string {
	const key = "description:"
	lines := strings.Split(front, "\n")
	first := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, key) })
	if first < 0 {
		return front
	}
	startsKey := regexp.MustCompile(`^["']?[\w<-]+["']? *:`)
	var description []string
	openExamples := 0
	for i := first; i < len(lines); i++ {
		if i > first && openExamples <= 0 && startsKey.MatchString(lines[i]) {
			break
		}
		openExamples += strings.Count(lines[i], "<example>") - strings.Count(lines[i], "</example>")
		description = append(description, lines[i])
		lines[i] = ""
	}
	if openExamples > 0 && len(description) > 1 {
		return front // it would swallow the keys after it
	}
	text := strings.TrimSpace(strings.TrimPrefix(strings.Join(description, "\n"), key))
	lines[first] = key + " " + strconv.Quote(text)
	return strings.Join(lines, "\n")
}
