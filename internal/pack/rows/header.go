package rows

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// noSeparator is one that no text has, for a table of one column. Its cells may then hold any other.
	noSeparator = '\x1f'
	// headerWithin is how many lines may stand above a header that is not named with Options.Header.
	headerWithin = 30
	// checkedRows is how many rows must fit a header that is known only by its shape.
	checkedRows = 50

	nameTheHeader = "give the header's line with --header LINE"
	untitled      = "this may be the header, or %s: " + nameTheHeader
)

// header is a line that may name the columns, as one separator splits it.
type header struct {
	line      int
	separator rune
	cells     []string
	titles    int // the lines of text above it

	below   [][]string // the first rows that are not empty
	spaced  bool       // a space follows each separator, and is no part of the next cell
	gap     bool       // an empty line follows it
	crowded bool       // the line above it has text, and no separator to show that it is a title
}

// findHeader takes the first line that names a known column, or else the first that the rows below fit.
func (r *reader) findHeader() (header, error) {
	candidates := r.candidates()
	if len(candidates) == 0 {
		return header{}, problem(r.name, 0, "the file has no header: its first line must name the columns")
	}
	named := func(h header) bool {
		return slices.ContainsFunc(h.cells, func(cell string) bool { return among(r.Columns, strings.TrimSpace(cell)) })
	}
	if found := firstLineWhere(candidates, named); found != nil {
		h, err := r.chooseSeparator(found)
		if err != nil || r.Header > 0 {
			return h, err
		}
		return h, r.checkNamed(h, candidates, named)
	}
	found := firstLineWhere(candidates, header.fits)
	if found == nil { // one column, or a table with a fault that reading it will name
		found = firstLineWhere(candidates, func(header) bool { return true })
	}
	h, err := r.chooseSeparator(found)
	if err != nil || r.Header > 0 {
		return h, err
	}
	return h, r.checkGuess(h)
}

// candidates returns each of the first lines under each separator, in the order of the lines.
func (r *reader) candidates() (all []header) {
	separators := []rune{',', ';', '\t', '|'}
	if strings.EqualFold(filepath.Ext(r.name), ".tsv") {
		separators = []rune{'\t'}
	}
	if r.Separator != 0 {
		separators = []rune{r.Separator}
	}
	rest, titles, above := r.sample, 0, ""
	for line := 1; rest != "" && line <= cmp.Or(r.Header, headerWithin); line++ {
		text, after, _ := strings.Cut(rest, "\n")
		stated, states := strings.CutPrefix(strings.TrimRight(text, "\r"), "sep=")
		switch {
		case states && line == 1 && len(stated) == 1 && stated != `"`:
			separators, text = []rune{cmp.Or(r.Separator, rune(stated[0]))}, ""
		case blank(strings.Trim(text, ",;|\t\r\" ")):
			text = ""
		case line >= r.Header:
			for _, separator := range separators {
				h := r.headerAt(rest, separator)
				h.line, h.titles = line, titles
				h.crowded = above != "" && !strings.ContainsRune(above, separator)
				if filled(h.cells) > 0 {
					all = append(all, h)
				}
			}
			fallthrough
		default:
			titles++
		}
		rest, above = after, text
	}
	return all
}

// headerAt reads the start of a text as a header and its rows.
func (r *reader) headerAt(text string, separator rune) header {
	records := newRecords(strings.NewReader(text), separator)
	cells, err := records.Read()
	if err != nil {
		return header{}
	}
	h := header{separator: separator, cells: cells}
	h.spaced = separator != '\t' && len(cells) > 1 && !slices.ContainsFunc(cells[1:], lacksSpace)
	records.TrimLeadingSpace = h.spaced
	next, _, _ := strings.Cut(text[records.InputOffset():], "\n")
	h.gap = blank(strings.ReplaceAll(next, string(separator), ""))
	for len(h.below) < checkedRows {
		cells, err := records.Read()
		if err != nil || !r.whole && records.InputOffset() == int64(len(text)) { // the sample may end in mid-row
			break
		}
		if filled(cells) > 0 {
			h.below = append(h.below, cells)
		}
	}
	return h
}

func lacksSpace(cell string) bool { return !strings.HasPrefix(cell, " ") }

// fits reports whether a line names two columns or more, and the rows below it have those.
func (h header) fits() bool {
	misfit := func(cells []string) bool { return width(cells) > width(h.cells) || len(cells) < width(h.cells) }
	return filled(h.cells) >= 2 && len(h.below) > 0 && !slices.ContainsFunc(h.below, misfit)
}

// firstLineWhere returns the candidates that pass a test, of the first line that has any.
func firstLineWhere(candidates []header, test func(header) bool) (found []header) {
	for _, h := range candidates {
		if test(h) && (found == nil || found[0].line == h.line) {
			found = append(found, h)
		}
	}
	return found
}

// chooseSeparator picks among the readings of one line.
func (r *reader) chooseSeparator(readings []header) (header, error) {
	split := slices.DeleteFunc(slices.Clone(readings), func(h header) bool { return len(h.cells) == 1 })
	switch len(split) {
	case 0:
		readings[0].separator = noSeparator
		return readings[0], nil
	case 1:
		return split[0], nil
	}
	return header{}, problem(r.name, split[0].line, "the cells may be separated by %q or by %q: say which with --separator",
		split[0].separator, split[1].separator)
}

// checkNamed refuses a line that has a known column's name, if that may be a cell of a row or a word of a title.
func (r *reader) checkNamed(h header, candidates []header, named func(header) bool) error {
	for _, other := range candidates {
		alike := other.separator == h.separator && other.spaced == h.spaced
		switch {
		case !other.fits():
		case other.line < h.line && alike && !h.spacedAbove(r.sample):
			return problem(r.name, h.line, untitled, fmt.Sprint("a row under line ", other.line))
		case other.line > h.line && named(other) && !slices.Equal(other.cells, h.cells) &&
			(filled(h.cells) == 1 || other.spacedAbove(r.sample)):
			return problem(r.name, h.line, untitled, fmt.Sprint("a title above line ", other.line))
		}
	}
	return nil
}

// checkGuess refuses a header that is known only by its shape, if another line could as well be the one.
func (r *reader) checkGuess(h header) error {
	columns := func(cells []string) bool { return strings.ContainsAny(cells[0], ";\t") }
	switch {
	case slices.ContainsFunc(h.cells, isNumber):
		return problem(r.name, h.line, "this line has a number, so it looks like a row: "+
			"add a line that names the columns, or "+nameTheHeader)
	case h.hasUnnamedColumn():
		return problem(r.name, h.line, untitled, "a line of groups above it, since a column has no name here")
	case h.crowded:
		return problem(r.name, h.line, untitled, "a row under the line above it")
	case h.titles > 0 && !h.spacedAbove(r.sample):
		return problem(r.name, h.line, untitled, "a row of a table whose rows differ in length")
	case h.gap && len(h.below) > 1 && filled(h.below[0]) >= width(h.cells) && !slices.ContainsFunc(h.below[0], isNumber):
		return problem(r.name, h.line, untitled, "a title, since an empty line follows it")
	case h.separator == noSeparator && slices.ContainsFunc(h.below, columns):
		return problem(r.name, h.line, untitled, "the title of a table that has several columns")
	case h.isText():
		return problem(r.name, h.line, "this may be the header, or the first of a list: "+
			`add a line "input" above it, or `+nameTheHeader)
	}
	return nil
}

// isText reports whether a line is a sentence with commas, or a lone cell that is more than a word.
func (h header) isText() bool {
	last := strings.TrimSpace(h.cells[len(h.cells)-1])
	if h.separator != noSeparator {
		return h.spaced && strings.TrimRight(last, ".?!") != last
	}
	return strings.ContainsFunc(last, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsMark(r) && r != '_' })
}

// hasUnnamedColumn reports whether the next line has text under a blank cell. The first column may be an index.
func (h header) hasUnnamedColumn() bool {
	for i, name := range h.cells {
		if i > 0 && blank(name) && len(h.below) > 0 && i < len(h.below[0]) && !blank(h.below[0][i]) {
			return true
		}
	}
	return false
}

// unitsBelow reports whether the first row has gaps, and text only in columns where the others have numbers.
func (h header) unitsBelow() bool {
	if len(h.below) < 3 || filled(h.below[0]) >= filled(h.cells) {
		return false
	}
	for i, cell := range h.below[0] {
		notNumber := func(cells []string) bool { return i >= len(cells) || !isNumber(cells[i]) }
		if !blank(cell) && (isNumber(cell) || slices.ContainsFunc(h.below[1:], notNumber)) {
			return false
		}
	}
	return true
}

// spacedAbove reports whether what stands above the header is plainly no part of its table:
// an empty line sets it off, or the last line of it has a single cell.
func (h header) spacedAbove(sample string) bool {
	above := strings.SplitN(sample, "\n", h.line)[h.line-2]
	cells, _ := newRecords(strings.NewReader(above), h.separator).Read() // there are none in an empty line
	return filled(cells) <= 1
}

func isNumber(cell string) bool {
	cell = strings.ReplaceAll(strings.TrimSpace(cell), ",", ".")
	_, err := strconv.ParseFloat(cell, 64)
	return err == nil && strings.ContainsAny(cell, "0123456789")
}
