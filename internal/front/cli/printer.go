package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	"github.com/troupe/troupe/internal/engine/redact"
	"github.com/troupe/troupe/internal/front/cli/trace"
	"github.com/troupe/troupe/internal/text/plainjson"
	"github.com/troupe/troupe/internal/text/terminal"
)

// printer writes results to stdout, and all else to stderr, with known secrets taken out.
type printer struct {
	stdout, stderr *terminal.Screen
	trace          *trace.Trace
	redactor       *redact.Redactor
	json           bool // results are printed as JSON
}

func newPrinter() *printer {
	stderr := terminal.New(os.Stderr)
	return &printer{stdout: terminal.New(os.Stdout), stderr: stderr, trace: trace.New(stderr), redactor: redact.New()}
}

func (p *printer) warn(message string) { p.trace.Warn(p.redactor.String(message)) }

// clean makes text from elsewhere fit to print.
func (p *printer) clean(text string) string { return terminal.Safe(p.redactor.String(text)) }

// say prints a line for a person, on stderr.
func (p *printer) say(format string, args ...any) {
	fmt.Fprintln(p.stderr, p.clean(fmt.Sprintf(format, args...)))
}

func (p *printer) sayError(message string) {
	fmt.Fprintln(p.stderr, p.stderr.Paint(terminal.Red, "error:"), p.clean(message))
}

// hint prints a line that can be read past.
func (p *printer) hint(text string) {
	fmt.Fprintln(p.stderr, p.stderr.Paint(terminal.Dim, text))
}

// print writes a result to stdout: exactly in a pipe, and made safe on a terminal.
func (p *printer) print(text string) error {
	text = p.redactor.String(text)
	if terminal.Is(os.Stdout) {
		text = terminal.Safe(text)
	}
	_, err := fmt.Fprintln(p.stdout, text)
	return err
}

func (p *printer) printJSON(v any) error {
	data, err := plainjson.Marshal(v)
	if err != nil {
		return err
	}
	data, _ = p.redactor.JSON(data)
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(p.stdout, &indented)
	return err
}

func (p *printer) printLine(v any) error {
	line, err := plainjson.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintf(p.stdout, "%s\n", line)
	}
	return err
}

func (p *printer) log(message string) { p.say("%s", message) }
