// Package rows reads the files that batches and evaluations run on: JSON Lines, and CSV as spreadsheets save it.
//
// A file is read as a stream, so memory does not grow with it. Whatever could be read in two ways is
// refused, with its line. Errors about the file are [strictyaml.Problems].
package rows

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe/troupe/internal/pack/strictyaml"
)

// The limits of one file.
const (
	MaxRows     = 1_000_000
	MaxRowBytes = 32 << 20
	maxColumns  = 1000
	// sampleBytes is how much of the start of a file its layout is worked out from.
	sampleBytes = 256 << 10
)

// Options says how to read a file. The zero value works it out.
type Options struct {
	// Columns are names that mark the header of a table: a line that has one of them.
	Columns []string
	// Header is the line of a table's header, and Separator what stands between its cells.
	Header    int
	Separator rune
}

// Row is a line of JSON, or a line of a table as a map of texts.
type Row struct {
	*strictyaml.Node
	Line int
	// Cells says that the row is from a table, so each value is a text, as it was typed.
	Cells bool
}

// Column returns the value under a name in any case, or nil.
func (r Row) Column(name string) *strictyaml.Node {
	if exact := r.Get(name); exact != nil {
		return exact
	}
	for _, f := range r.Fields {
		if strings.EqualFold(f.Key, name) {
			return f.Value
		}
	}
	return nil
}

// Given is Column for a value that is neither null nor blank.
func (r Row) Given(name string) *strictyaml.Node {
	n := r.Column(name)
	if n.Absent() || n.Is(strictyaml.Scalar) && blank(n.Text) {
		return nil
	}
	return n
}

// Without returns the row less some columns.
func (r Row) Without(names ...string) Row {
	rest := *r.Node
	rest.Fields = slices.DeleteFunc(slices.Clone(r.Fields), func(f strictyaml.Field) bool { return among(names, f.Key) })
	r.Node = &rest
	return r
}

// Problem returns an error about the row.
func (r Row) Problem(format string, args ...any) error {
	return problem(r.Position.File, r.Line, format, args...)
}

// Text returns a single value as it was typed, and a map or a list as JSON.
func Text(n *strictyaml.Node) string {
	switch {
	case n.Absent():
		return ""
	case n.Is(strictyaml.Scalar):
		return n.Text
	}
	return string(n.JSON())
}

// Layout is what Read made of a file.
type Layout struct {
	Rows      int
	Separator rune // zero for JSON Lines, and for a table of one column
	Skipped   int  // the lines of text above the header
}

// Read calls visit for each row of a file, in order. The name is for errors, and its extension tells the format.
func Read(name string, file io.Reader, o Options, visit func(Row) error) (layout Layout, err error) {
	in := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), sampleBytes)
	sample, err := in.Peek(sampleBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return layout, problem(name, 0, "%v", err)
	}
	if bytes.HasPrefix(sample, []byte("PK\x03\x04")) || bytes.IndexByte(sample, 0) >= 0 {
		return layout, problem(name, 0, "this is not a text file: save it as CSV UTF-8, or as JSON Lines")
	}
	r := &reader{name: name, Options: o, sample: string(sample), whole: err != nil, in: in}
	if !strings.Contains(r.sample, "\r\n") && strings.Count(r.sample, "\r") > strings.Count(r.sample, "\n") {
		r.sample, r.in = strings.ReplaceAll(r.sample, "\r", "\n"), loneCRs{in}
	}
	count := func(row Row) error {
		r.layout.Rows++
		if r.layout.Rows > MaxRows {
			return row.Problem("the file has more than %d rows: split it", MaxRows)
		}
		return visit(row)
	}
	if r.isJSON() {
		err = r.readLines(count)
	} else {
		err = r.readTable(count)
	}
	if err == nil && r.layout.Rows == 0 {
		err = problem(name, 0, "the file has no rows")
	}
	return r.layout, err
}

type reader struct {
	Options
	name   string
	in     io.Reader
	sample string
	whole  bool // the sample is all of the file
	layout Layout
}

// loneCRs reads the line ends of a spreadsheet's "Macintosh" format.
type loneCRs struct{ io.Reader }

func (r loneCRs) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// IsTable reports whether a file's name says that it is CSV, or the like.
func IsTable(name string) bool { return among([]string{".csv", ".tsv"}, filepath.Ext(name)) }

// IsJSONLines reports whether a file's name says that it is JSON Lines.
func IsJSONLines(name string) bool { return among([]string{".jsonl", ".ndjson"}, filepath.Ext(name)) }

func (r *reader) isJSON() bool {
	if IsJSONLines(r.name) || IsTable(r.name) {
		return IsJSONLines(r.name)
	}
	return strings.IndexAny(strings.TrimSpace(r.sample), "{[") == 0
}

func (r *reader) readLines(visit func(Row) error) error {
	bounded := &io.LimitedReader{R: r.in}
	in := bufio.NewReader(bounded)
	for line := 1; ; line++ {
		bounded.N = MaxRowBytes
		text, end := in.ReadString('\n')
		if bounded.N <= 0 {
			return problem(r.name, line, tooLong, MaxRowBytes)
		}
		if end != nil && !errors.Is(end, io.EOF) {
			return end
		}
		text = strings.TrimPrefix(text, "\uFEFF") // of a file that was joined on
		if !blank(text) {
			row, err := r.parseLine(line, text)
			if err == nil {
				err = visit(row)
			}
			if err != nil {
				return err
			}
		}
		if errors.Is(end, io.EOF) {
			return nil
		}
	}
}

func (r *reader) parseLine(line int, text string) (Row, error) {
	if !utf8.ValidString(text) {
		return Row{}, problem(r.name, line, notUTF8)
	}
	n, problems := strictyaml.ParseJSON(r.name, strings.TrimRight(text, "\r\n"))
	switch {
	case r.layout.Rows == 0 && strings.HasPrefix(strings.TrimSpace(text), "["):
		return Row{}, problem(r.name, line, "this is a JSON array: put each item on a line of its own, as jq -c '.[]' does")
	case problems != nil:
		return Row{}, problem(r.name, line, "%s; JSON Lines has one whole object on each line", problems[0].Message)
	case n.Is(strictyaml.Scalar) && !n.Plain:
		n = n.Under("input")
	case !n.Is(strictyaml.Map):
		return Row{}, problem(r.name, line, `a row is an object such as {"input": "…"}, each on a line of its own`)
	}
	Place(n, r.name, line)
	return Row{Node: n, Line: line}, nil
}

// Place moves a value that was parsed by itself to its line in a file.
func Place(n *strictyaml.Node, file string, line int) {
	n.Walk(func(n *strictyaml.Node) {
		n.Position.File, n.Position.Line = file, line
		for i := range n.Fields {
			n.Fields[i].Position.File, n.Fields[i].Position.Line = file, line
		}
	})
}

const (
	notUTF8 = "this line is not valid UTF-8: save the file as UTF-8, which a spreadsheet calls CSV UTF-8"
	tooLong = "the row is longer than the limit of %d bytes"
)

func problem(file string, line int, format string, args ...any) error {
	at := strictyaml.Position{File: file, Line: line, Column: 1}
	return strictyaml.Problems{{Position: at, Message: fmt.Sprintf(format, args...)}}
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func among(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}
