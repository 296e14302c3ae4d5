// Package terminal makes text safe and pleasant to print.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Is reports whether a reader or writer is a terminal.
func Is(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Screen is where text is printed, and what that can show.
type Screen struct {
	io.Writer
	Live  bool // it can redraw a line
	color bool
}

// New returns w as a Screen, which is plain unless w is a terminal.
func New(w io.Writer) *Screen {
	live := Is(w) && os.Getenv("TERM") != "dumb"
	return &Screen{Writer: w, Live: live, color: live && os.Getenv("NO_COLOR") == ""}
}

// Width returns the columns of a terminal, and zero for anything else.
func (s *Screen) Width() int {
	if !s.Live {
		return 0
	}
	if width, _, err := term.GetSize(int(s.Writer.(*os.File).Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// ClearLine wipes the line that the cursor is on, where one can be redrawn.
func (s *Screen) ClearLine() {
	if s.Live {
		fmt.Fprint(s, "\r\x1b[K")
	}
}

// Style is an ANSI graphic rendition.
type Style string

// The styles.
const (
	Bold      Style = "1"
	Dim       Style = "2"
	Italic    Style = "3"
	Underline Style = "4"
	Struck    Style = "9"
	Red       Style = "31"
	Green     Style = "32"
	Yellow    Style = "33"
	Cyan      Style = "36"
)

// With returns both styles at once. The empty Style is plain.
func (s Style) With(other Style) Style { return Style(strings.TrimPrefix(string(s+";"+other), ";")) }

// Paint styles text, if the screen shows colour.
func (s *Screen) Paint(style Style, text string) string {
	if !s.color || style == "" || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Safe spells out the characters with which text from a model or a tool could move the
// cursor, or hide or reorder what a person reads. Line breaks and tabs stay.
func Safe(text string) string {
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\r\n", "\n")
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if unsafe(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func unsafe(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
}

// Line returns the start of text, safe and on one line of at most width columns.
func Line(text string, width int) string {
	if most := 8*width + 1024; len(text) > most {
		text = text[:most] + "…"
	}
	return runewidth.Truncate(Safe(strings.Join(strings.Fields(text), " ")), width, "…")
}

// Columns returns how wide text is on a screen.
func Columns(text string) int { return runewidth.StringWidth(text) }

// Table prints rows in columns under a header. Each cell is made safe and kept to one line.
func (s *Screen) Table(header []string, rows [][]string) {
	const widestCell = 400
	all := append([][]string{header}, rows...)
	widths := make([]int, len(header))
	for _, row := range all {
		for i := range row {
			row[i] = Line(row[i], widestCell)
			widths[i] = max(widths[i], Columns(row[i]))
		}
	}
	for n, row := range all {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(runewidth.FillRight(cell, widths[i]+2))
		}
		text := strings.TrimRight(line.String(), " ")
		if n == 0 {
			text = s.Paint(Dim, text)
		}
		fmt.Fprintln(s, text)
	}
}
