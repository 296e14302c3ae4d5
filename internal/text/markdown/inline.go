package markdown

import (
	"strings"

	"github.com/troupe/troupe/internal/text/terminal"
)

// span is text in one style.
type span struct {
	text  string
	style terminal.Style
}

type spans []span

func (s spans) columns() (n int) {
	for _, one := range s {
		n += terminal.Columns(one.text)
	}
	return n
}

func styleOf(tag string) terminal.Style {
	switch tag {
	case "h3", "h4", "h5", "h6":
		return terminal.Bold.With(terminal.Underline)
	case "strong", "th":
		return terminal.Bold
	case "em":
		return terminal.Italic
	case "del":
		return terminal.Struck
	case "code":
		return terminal.Cyan
	case "a":
		return terminal.Underline
	}
	return ""
}

// spansOf returns a node's text. A link always shows where it leads.
func spansOf(n Node, style terminal.Style) (all spans) {
	if own := styleOf(n.Tag); own != "" {
		style = style.With(own)
	}
	if n.Text != "" {
		all = spans{{terminal.Safe(n.Text), style}} // made safe again, since unescaping turns &#27; into a control character
	}
	for _, child := range n.Children {
		all = append(all, spansOf(child, style)...)
	}
	if n.Href != "" && (len(all) != 1 || all[0].text != n.Href) {
		all = append(all, span{" (" + terminal.Safe(n.Href) + ")", terminal.Dim})
	}
	return all
}

// wrap breaks lines between words. A word that is too long, such as a URL, is left whole.
func (r renderer) wrap(text spans, width int) (lines []string) {
	var line, word spans
	used := 0
	endLine := func() { lines, line, used = append(lines, strings.TrimRight(r.paint(line), " ")), nil, 0 }
	endWord := func() {
		if used > 0 && used+word.columns() > width+1 { // its trailing space may pass the margin
			endLine()
		}
		line, used, word = append(line, word...), used+word.columns(), nil
	}
	for _, s := range append(text, span{text: " "}) {
		for rest := s.text; rest != ""; {
			end := strings.IndexAny(rest, " \n")
			if end < 0 {
				word = append(word, span{rest, s.style})
				break
			}
			word = append(word, span{rest[:end] + " ", s.style})
			endWord()
			if rest[end] == '\n' {
				endLine()
			}
			rest = rest[end+1:]
		}
	}
	endLine()
	return lines
}

// paint styles each run of spans that share a style as one.
func (r renderer) paint(line spans) string {
	var painted, run strings.Builder
	for i, s := range line {
		run.WriteString(s.text)
		if i+1 == len(line) || line[i+1].style != s.style {
			painted.WriteString(r.screen.Paint(s.style, run.String()))
			run.Reset()
		}
	}
	return painted.String()
}
