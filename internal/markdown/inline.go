package markdown

import (
	"strings"

	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"

	"github.com/troupe/troupe/internal/terminal"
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

func (r renderer) inlines(parent ast.Node, style terminal.Style) (all spans) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		all = append(all, r.inline(n, style)...)
	}
	return all
}

func (r renderer) inline(n ast.Node, style terminal.Style) spans {
	switch n := n.(type) {
	case *ast.Text:
		text := n.Value(r.source)
		if !n.IsRaw() {
			text = util.ResolveEntityNames(util.ResolveNumericReferences(util.UnescapePunctuations(text)))
		}
		safe := terminal.Safe(string(text)) // again, since &#27; has just become an escape
		if n.SoftLineBreak() || n.HardLineBreak() {
			safe += "\n" // a model that breaks a line means it, as in a poem or an address
		}
		return spans{{safe, style}}
	case *ast.CodeSpan:
		return r.inlines(n, style.With(terminal.Cyan))
	case *ast.Emphasis:
		if n.Level == 2 {
			return r.inlines(n, style.With(terminal.Bold))
		}
		return r.inlines(n, style.With(terminal.Italic))
	case *gfm.Strikethrough:
		return r.inlines(n, style.With(terminal.Struck))
	case *ast.Link:
		return r.link(n, n.Destination, style)
	case *ast.Image:
		return r.link(n, n.Destination, style)
	case *ast.AutoLink:
		return spans{{string(n.Label(r.source)), style.With(terminal.Underline)}}
	case *ast.RawHTML:
		return spans{{string(n.Segments.Value(r.source)), style}}
	}
	return r.inlines(n, style)
}

// link always shows where it leads.
func (r renderer) link(n ast.Node, destination []byte, style terminal.Style) spans {
	label := r.inlines(n, style.With(terminal.Underline))
	if len(label) == 1 && label[0].text == string(destination) {
		return label
	}
	return append(label, span{" (" + string(destination) + ")", terminal.Dim})
}

// wrap breaks lines between words. A word that is too long, such as a URL, is left whole.
func (r renderer) wrap(text spans, width int) (lines []string) {
	var line, word spans
	used := 0
	endLine := func() { lines, line, used = append(lines, strings.TrimRight(r.paint(line), " ")), nil, 0 }
	endWord := func() {
		if used > 0 && used+word.columns() > width+1 { // its space may hang over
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
			if endWord(); rest[end] == '\n' {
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
		if run.WriteString(s.text); i+1 == len(line) || line[i+1].style != s.style {
			painted.WriteString(r.screen.Paint(s.style, run.String()))
			run.Reset()
		}
	}
	return painted.String()
}
