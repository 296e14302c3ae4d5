package strictyaml

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const maxShown = 100 // problems in one error's text

// Position is a place in a file. Lines and columns count from 1; zero means the whole file.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is one thing wrong with a file.
type Problem struct {
	Position Position
	Message  string
}

func (p Problem) Error() string {
	if p.Position.File == "" {
		return p.Message
	}
	return p.Position.String() + ": " + p.Message
}

// Problems is an error with one line for each problem.
type Problems []Problem

func (ps Problems) Error() string {
	var lines []string
	for _, p := range ps[:min(len(ps), maxShown)] {
		lines = append(lines, p.Error())
	}
	if len(ps) > maxShown {
		lines = append(lines, fmt.Sprintf("and %d more problems", len(ps)-maxShown))
	}
	return strings.Join(lines, "\n")
}

// Add records a problem.
func (ps *Problems) Add(at Position, format string, args ...any) {
	*ps = append(*ps, Problem{at, fmt.Sprintf(format, args...)})
}

// Full reports whether there are more problems than an error shows, so that
// looking for suggestions is no longer worth its cost.
func (ps Problems) Full() bool { return len(ps) > maxShown }

// Sorted returns the problems in the order of the files, each once.
func (ps Problems) Sorted() Problems {
	return slices.Compact(slices.SortedFunc(slices.Values(ps), func(a, b Problem) int {
		p, q := a.Position, b.Position
		return cmp.Or(
			cmp.Compare(p.File, q.File),
			cmp.Compare(p.Line, q.Line),
			cmp.Compare(p.Column, q.Column),
			cmp.Compare(a.Message, b.Message))
	}))
}

// Err returns the sorted problems as an error, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps.Sorted()
}
