// Package lineedit reads lines from a terminal, with editing, history and pastes of several lines.
package lineedit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/troupe/troupe/internal/text/terminal"
)

// ErrInterrupted is Ctrl-C.
var ErrInterrupted = errors.New("interrupted")

// Editor reads from one terminal. The terminal is raw only while a line is being read.
type Editor struct {
	tty     *os.File
	screen  *terminal.Screen
	history *History
	keys    keys
}

// New returns an Editor that reads tty and echoes to screen.
func New(tty *os.File, screen *terminal.Screen, history *History) *Editor {
	source := &source{tty: tty}
	return &Editor{tty, screen, history, keys{source: source, in: bufio.NewReader(source)}}
}

// Read returns the next line, and adds it to the history. Ctrl-D on an empty line is io.EOF.
func (e *Editor) Read(ctx context.Context, prompt string) (string, error) {
	return e.read(ctx, prompt, false)
}

// Ask is Read for a question. What was typed before the question appeared does not answer
// it, and is kept for the next Read. The answer stays out of the history.
func (e *Editor) Ask(ctx context.Context, prompt string) (string, error) {
	return e.read(ctx, prompt, true)
}

// Overhear returns the next line that is entered while the caller is printing. The terminal stays as it is,
// and does the echoing and the editing. Whatever is not a whole line, or is behind keys that
// were typed earlier, is left for the next Read: Overhear then only waits for ctx.
func (e *Editor) Overhear(ctx context.Context) (string, error) {
	source := e.keys.source
	source.ctx = ctx
	if e.keys.in.Buffered()+len(source.unread) == 0 {
		typed, err := source.await()
		if line, whole := strings.CutSuffix(string(typed), "\n"); whole {
			line = strings.TrimSpace(strings.ToValidUTF8(line, ""))
			e.history.Add(line)
			return line, nil
		}
		source.unread = typed
		if errors.Is(err, io.EOF) {
			source.unread = append(typed, ctrlD)
		}
	}
	<-ctx.Done()
	return "", ctx.Err()
}

func (e *Editor) read(ctx context.Context, prompt string, question bool) (string, error) {
	cooked, err := term.MakeRaw(int(e.tty.Fd()))
	if err != nil {
		return "", fmt.Errorf("setting up the terminal: %w", err)
	}
	defer term.Restore(int(e.tty.Fd()), cooked) //nolint:errcheck // it fails only once the terminal is gone

	t := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{&e.keys, e.screen}, prompt)
	if question {
		defer e.keys.holdTyped(ctx)()
	} else {
		t.History = e.history
	}
	e.keys.source.ctx = ctx
	_ = t.SetSize(e.screen.Width(), 1) // it writes nothing yet, and so cannot fail
	t.SetBracketedPasteMode(true)
	defer t.SetBracketedPasteMode(false)

	line, err := t.ReadLine()
	if err != nil {
		fmt.Fprint(e.screen, "\r\n")
	}
	return strings.TrimSpace(strings.NewReplacer(newlineMark, "\n", tabMark, "\t").Replace(line)), err
}
