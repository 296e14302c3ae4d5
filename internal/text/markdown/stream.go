package markdown

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/text/terminal"
)

// Stream renders one text for a terminal, block by block as it arrives. What it returns is
// safe to print, ends in a line break, and does not depend on how the text was cut up.
type Stream struct {
	screen *terminal.Screen
	out    strings.Builder // ready to be returned

	line  strings.Builder // not ended yet
	block strings.Builder // whole lines that may be continued
	item  bool            // the block is an item of a list, which goes on after an empty line
	fence string          // what opened the code that is being printed line by line

	began, gap bool // something has been printed; an empty line has come since
}

// NewStream returns a Stream that fits its output to screen.
func NewStream(screen *terminal.Screen) *Stream { return &Stream{screen: screen} }

// Write takes the next piece, and returns the blocks that it completes.
func (s *Stream) Write(piece string) string {
	for part := range strings.Lines(piece) {
		s.line.WriteString(part)
		if strings.HasSuffix(part, "\n") {
			s.endLine()
		}
	}
	return s.take()
}

// Close returns the rest.
func (s *Stream) Close() string {
	if s.line.Len() > 0 {
		s.endLine()
	}
	s.endBlock()
	return s.take()
}

func (s *Stream) take() string {
	defer s.out.Reset()
	return s.out.String()
}

func (s *Stream) endLine() {
	line := strings.TrimSuffix(terminal.Safe(s.line.String()), "\n")
	s.line.Reset()
	blank := strings.TrimSpace(line) == ""
	switch {
	case s.fence != "" && strings.HasPrefix(line, s.fence) && strings.Trim(line, s.fence[:1]+" ") == "":
		s.fence = ""
	case s.fence != "":
		s.print(codeLine(s.screen, line))
	case fenceOf(line) != "":
		s.endBlock()
		s.fence = fenceOf(line)
	case blank && !s.item:
		s.endBlock()
		s.gap = true
	default:
		afterBlank := strings.HasSuffix(s.block.String(), "\n\n")
		if item := startsItem(line); item || afterBlank && !blank && line[0] != ' ' && line[0] != '\t' {
			s.endBlock()
			s.item = item
		}
		if !blank {
			s.block.WriteString(line)
		}
		s.block.WriteByte('\n')
	}
}

func (s *Stream) endBlock() {
	source := s.block.String()
	s.block.Reset()
	for _, line := range render(s.screen, source) {
		s.print(line)
	}
	s.item = false
	s.gap = s.gap || strings.HasSuffix(source, "\n\n")
}

func (s *Stream) print(line string) {
	if s.began && s.gap {
		s.out.WriteByte('\n')
	}
	s.began = true
	s.gap = false
	fmt.Fprintln(&s.out, line)
}

// fenceOf returns the backticks or tildes with which a line opens a block of code.
func fenceOf(line string) string {
	for _, mark := range []string{"`", "~"} {
		if info := strings.TrimLeft(line, mark); len(line)-len(info) >= 3 && !strings.Contains(info, "`") {
			return line[:len(line)-len(info)]
		}
	}
	return ""
}

func startsItem(line string) bool {
	marker, _, spaced := strings.Cut(line, " ")
	if rest := strings.TrimLeft(marker, "0123456789"); rest != marker {
		return spaced && (rest == "." || rest == ")")
	}
	return spaced && (marker == "-" || marker == "*" || marker == "+")
}
