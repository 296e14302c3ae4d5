package lineedit

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"time"
	"unicode"
	"unicode/utf8"
)

// A term.Terminal edits one line, so these marks stand in it for what a line cannot hold.
const (
	newlineMark = "⏎"
	tabMark     = "⇥"
)

const (
	escape     = '\x1b'
	ctrlC      = '\x03'
	ctrlD      = '\x04'
	ctrlE      = "\x05"
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"

	// typeAheadTime is long enough to read what the terminal already holds.
	typeAheadTime = 30 * time.Millisecond
)

// keys hands a term.Terminal one key at a time, so that it never takes any of the next line.
type keys struct {
	source  *source
	in      *bufio.Reader
	pasting bool
}

func (k *keys) Read(p []byte) (int, error) {
	key, err := k.next()
	return copy(p, key), err
}

func (k *keys) next() (string, error) {
	r, _, err := k.in.ReadRune()
	switch {
	case err != nil, r == utf8.RuneError:
		return "", err
	case k.pasting:
		return k.pasted(r), nil
	case r == ctrlC:
		return ctrlE, ErrInterrupted // the cursor moves past what was typed, which stays on the screen
	case r == escape && k.skip("\r"): // Alt-Enter
		return newlineMark, nil
	case r == escape && k.skip(pasteStart[1:]):
		k.pasting = true
		return pasteStart, nil
	}
	return string(r), nil
}

func (k *keys) pasted(r rune) string {
	_, _ = k.in.Peek(len(pasteEnd) - 1) // at least this much is still to come; an error recurs at the next read
	switch {
	case r == escape && k.skip(pasteEnd[1:]):
		k.pasting = false
		return pasteEnd
	case r == '\r' && k.skip("\n"), r == '\r', r == '\n':
		return newlineMark
	case r == '\t':
		return tabMark
	case unicode.IsControl(r):
		return ""
	}
	return string(r)
}

// skip consumes text if that comes next and has already arrived.
func (k *keys) skip(text string) bool {
	if next, _ := k.in.Peek(min(len(text), k.in.Buffered())); string(next) != text {
		return false
	}
	_, err := k.in.Discard(len(text))
	return err == nil
}

// holdTyped hides what has been typed so far, until restore is called.
func (k *keys) holdTyped(ctx context.Context) (restore func()) {
	var cancel func()
	k.source.ctx, cancel = context.WithTimeout(ctx, typeAheadTime)
	defer cancel()
	early, _ := io.ReadAll(k.in) // it ends by the timeout
	return func() {
		late, _ := k.in.Peek(k.in.Buffered())
		k.source.unread = bytes.Join([][]byte{early, late, k.source.unread}, nil)
		k.in.Reset(k.source)
	}
}

// source reads a terminal in a way that its context can give up on, losing nothing.
type source struct {
	tty     io.Reader
	ctx     context.Context
	unread  []byte
	pending chan chunk // while a read is under way
}

type chunk struct {
	data []byte
	err  error
}

func (s *source) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		s.unread, err = s.await()
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, err
}

func (s *source) await() ([]byte, error) {
	if s.pending == nil {
		s.pending = make(chan chunk, 1)
		go func(pending chan<- chunk) {
			data := make([]byte, 4096)
			n, err := s.tty.Read(data)
			pending <- chunk{data[:n], err}
		}(s.pending)
	}
	select {
	case c := <-s.pending:
		s.pending = nil
		return c.data, c.err
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
}
