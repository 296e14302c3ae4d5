package markdown

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/text/terminal"
)

const (
	widest    = 100 // longer lines are hard to read
	narrowest = 20
)

type renderer struct{ screen *terminal.Screen }

func render(screen *terminal.Screen, source string) []string {
	width := widest
	if screen.Live {
		width = min(screen.Width()-1, widest)
	}
	return renderer{screen}.blocks(Parse(source), width)
}

func (r renderer) blocks(nodes []Node, width int) (lines []string) {
	for _, n := range nodes {
		if len(lines) > 0 && n.spaced {
			lines = append(lines, "")
		}
		lines = append(lines, r.block(n, max(width, narrowest))...)
	}
	return lines
}

func (r renderer) block(n Node, width int) []string {
	switch {
	case n.Tag == "hr":
		return []string{r.screen.Paint(terminal.Dim, strings.Repeat("─", width))}
	case n.Children == nil: // code, HTML, or text past the parser's limits
		return r.written(n)
	case n.Tag == "blockquote":
		bar := r.screen.Paint(terminal.Dim, "│ ")
		return indent(r.blocks(n.Children, width-2), bar, bar)
	case n.Tag == "ul", n.Tag == "ol":
		return r.list(n, width)
	case n.Tag == "table" && n.Children[0].Children != nil: // unless its rows are nested past the limit
		return r.table(n, width)
	}
	return r.wrap(spansOf(n, ""), width)
}

// written returns a block's lines as they stand in the source.
func (r renderer) written(n Node) (lines []string) {
	for line := range strings.Lines(terminal.Safe(n.Text)) {
		line = strings.TrimSuffix(line, "\n")
		if n.Tag == "pre" {
			line = codeLine(r.screen, line)
		}
		lines = append(lines, line)
	}
	return lines
}

// codeLine has no border and is never wrapped, so that code can be copied from the screen.
func codeLine(screen *terminal.Screen, line string) string {
	return "  " + screen.Paint(terminal.Cyan, line)
}

func (r renderer) list(list Node, width int) (lines []string) {
	for i, item := range list.Children {
		marker := "• "
		if list.Tag == "ol" {
			marker = fmt.Sprintf("%d. ", list.Start+i)
		}
		hang := terminal.Columns(marker)
		body := append(r.written(item), r.blocks(item.Children, width-hang)...)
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
func (r renderer) table(table Node, width int) (lines []string) {
	const gutter = 2
	var rows [][]spans
	header := table.Children[0].Children
	widths, total := make([]int, len(header)), 0
	for _, row := range table.Children {
		var cells []spans
		for i, cell := range row.Children[:min(len(row.Children), len(header))] {
			cells = append(cells, spansOf(cell, ""))
			widths[i] = max(widths[i], cells[i].columns())
		}
		rows = append(rows, cells)
	}
	for _, w := range widths {
		total += w + gutter
	}
	total -= gutter
	if total > width && len(rows) > 1 {
		return r.records(rows[0], rows[1:], width)
	}
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			before, after := 0, widths[i]-cell.columns()
			if header[i].Right {
				before, after = after, 0
			}
			line.WriteString(strings.Repeat(" ", before) + r.paint(cell) + strings.Repeat(" ", after+gutter))
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
		if n == 0 {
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
		for i, cell := range row {
			labelled := append(append(append(spans{}, header[i]...), span{text: ": "}), cell...)
			lines = append(lines, indent(r.wrap(labelled, width-2), "", "  ")...)
		}
	}
	return lines
}
