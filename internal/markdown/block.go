package markdown

import (
	"fmt"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"github.com/troupe/troupe/internal/terminal"
)

const (
	widest    = 100 // longer lines are hard to read
	narrowest = 20
	// largestBlock bounds the parser's work, which some input makes quadratic. A larger block is printed as written.
	largestBlock = 16 << 10
)

var markdownParser = sync.OnceValue(func() parser.Parser {
	return goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Parser()
})

type renderer struct {
	screen *terminal.Screen
	source []byte
}

func render(screen *terminal.Screen, source string) []string {
	if len(source) > largestBlock {
		return strings.Split(strings.TrimRight(source, "\n"), "\n")
	}
	r := renderer{screen, []byte(source)}
	width := widest
	if screen.Live {
		width = min(screen.Width()-1, widest)
	}
	return r.children(markdownParser().Parse(text.NewReader(r.source)), width)
}

func (r renderer) children(parent ast.Node, width int) (lines []string) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		if len(lines) > 0 && n.HasBlankPreviousLines() {
			lines = append(lines, "")
		}
		lines = append(lines, r.block(n, max(width, narrowest))...)
	}
	return lines
}

func (r renderer) block(n ast.Node, width int) (lines []string) {
	switch n := n.(type) {
	case *ast.Paragraph, *ast.TextBlock:
		return r.wrap(r.inlines(n, ""), width)
	case *ast.Heading:
		return r.wrap(r.inlines(n, terminal.Bold.With(terminal.Underline)), width)
	case *ast.ThematicBreak:
		return []string{r.screen.Paint(terminal.Dim, strings.Repeat("─", width))}
	case *ast.Blockquote:
		bar := r.screen.Paint(terminal.Dim, "│ ")
		return indent(r.children(n, width-2), bar, bar)
	case *ast.List:
		return r.list(n, width)
	case *gfm.Table:
		return r.table(n, width)
	case *ast.CodeBlock, *ast.FencedCodeBlock:
		for _, line := range r.written(n) {
			lines = append(lines, codeLine(r.screen, line))
		}
		return lines
	case *ast.HTMLBlock:
		if lines = r.written(n); n.HasClosure() {
			lines = append(lines, strings.TrimRight(string(n.ClosureLine.Value(r.source)), "\n"))
		}
		return lines
	}
	return r.written(n)
}

// written returns a block's lines as they stand in the source.
func (r renderer) written(n ast.Node) (lines []string) {
	for line := range strings.Lines(string(n.Lines().Value(r.source))) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// codeLine has no border and is never wrapped, so that code can be copied from the screen.
func codeLine(screen *terminal.Screen, line string) string {
	return "  " + screen.Paint(terminal.Cyan, line)
}

func (r renderer) list(list *ast.List, width int) (lines []string) {
	for item, number := list.FirstChild(), list.Start; item != nil; item, number = item.NextSibling(), number+1 {
		marker := "• "
		if list.IsOrdered() {
			marker = fmt.Sprintf("%d. ", number)
		}
		hang := terminal.Columns(marker)
		body := r.children(item, width-hang)
		if len(body) == 0 {
			body = []string{""}
		}
		lines = append(lines, indent(body, marker, strings.Repeat(" ", hang))...)
	}
	return lines
}

func indent(lines []string, first, rest string) []string {
	for i, line := range lines {
		lines[i], first = strings.TrimRight(first+line, " "), rest
	}
	return lines
}

// table lays cells out in columns or, if those do not fit, each on a line under its heading.
func (r renderer) table(table *gfm.Table, width int) (lines []string) {
	const gutter = 2
	var rows [][]spans
	widths, total := make([]int, len(table.Alignments)), 0
	for row, style := table.FirstChild(), terminal.Bold; row != nil; row, style = row.NextSibling(), "" {
		var cells []spans
		for i, cell := 0, row.FirstChild(); cell != nil && i < len(widths); i, cell = i+1, cell.NextSibling() {
			cells = append(cells, r.inlines(cell, style))
			widths[i] = max(widths[i], cells[i].columns())
		}
		rows = append(rows, cells)
	}
	for _, w := range widths {
		total += w + gutter
	}
	if total -= gutter; total > width && len(rows) > 1 {
		return r.records(rows[0], rows[1:], width)
	}
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			before, after := 0, widths[i]-cell.columns()
			if table.Alignments[i] == gfm.AlignRight {
				before, after = after, 0
			}
			line.WriteString(strings.Repeat(" ", before) + r.paint(cell) + strings.Repeat(" ", after+gutter))
		}
		if lines = append(lines, strings.TrimRight(line.String(), " ")); n == 0 {
			lines = append(lines, r.screen.Paint(terminal.Dim, strings.Repeat("─", total)))
		}
	}
	return lines
}

func (r renderer) records(header []spans, rows [][]spans, width int) (lines []string) {
	for n, row := range rows {
		if n > 0 {
			lines = append(lines, "")
		}
		for i, cell := range row[:min(len(row), len(header))] {
			labelled := append(append(append(spans{}, header[i]...), span{text: ": "}), cell...)
			lines = append(lines, indent(r.wrap(labelled, width-2), "", "  ")...)
		}
	}
	return lines
}
