package lineedit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/text/terminal"
)

const (
	keptLines    = 1000
	longestSaved = 16 << 10
)

// History is the lines typed so far, kept in a file that only its owner can read.
type History struct {
	path   string
	redact func(string) string
	warn   func(error)
	lines  []string
}

// LoadHistory reads the file at path, if there is one. Lines pass through redact on their way
// into it. If the file cannot be used, warn hears why, and the history lasts for this process only.
func LoadHistory(path string, redact func(string) string, warn func(error)) *History {
	h := &History{path: path, redact: redact, warn: warn}
	data, err := os.ReadFile(path)
	h.lines = strings.FieldsFunc(terminal.Safe(string(data)), func(r rune) bool { return r == '\n' })
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	case len(h.lines) > 2*keptLines: // rarely, since another process may be adding to it
		h.lines = h.lines[len(h.lines)-keptLines:]
		err = h.save(os.O_TRUNC, strings.Join(h.lines, "\n"))
	}
	h.check(err)
	return h
}

// Add implements term.History.
func (h *History) Add(line string) {
	if strings.TrimSpace(line) == "" || h.Len() > 0 && h.At(0) == line {
		return
	}
	h.lines = append(h.lines, line)
	if h.path != "" && len(line) <= longestSaved {
		h.check(h.save(os.O_APPEND, h.redact(line)))
	}
}

// Len implements term.History.
func (h *History) Len() int { return len(h.lines) }

// At implements term.History: zero is the latest line.
func (h *History) At(i int) string { return h.lines[len(h.lines)-1-i] }

func (h *History) save(mode int, text string) error {
	f, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text + "\n")
	return errors.Join(err, f.Close())
}

func (h *History) check(err error) {
	if err != nil {
		h.path = ""
		h.warn(err)
	}
}
