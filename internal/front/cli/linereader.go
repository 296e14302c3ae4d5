package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

// lineReader reads typed lines in a way that a context can give up on.
type lineReader struct {
	in      *bufio.Reader
	prompts io.Writer
	pending chan typedLine // while a read is under way
}

type typedLine struct {
	text string
	err  error
}

func newLineReader(in io.Reader, prompts io.Writer) *lineReader {
	return &lineReader{in: bufio.NewReader(in), prompts: prompts}
}

func (l *lineReader) read(ctx context.Context, prompt string) (string, error) {
	fmt.Fprint(l.prompts, prompt)
	if l.pending == nil {
		l.pending = make(chan typedLine, 1)
		go func(pending chan<- typedLine) {
			text, err := l.in.ReadString('\n')
			pending <- typedLine{strings.TrimSpace(text), err}
		}(l.pending)
	}
	select {
	case line := <-l.pending:
		l.pending = nil
		return line.text, line.err
	case <-ctx.Done():
		fmt.Fprintln(l.prompts)
		return "", ctx.Err()
	}
}
