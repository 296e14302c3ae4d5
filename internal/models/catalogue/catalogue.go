// Package catalogue knows the prices and context windows of the hosted providers' models.
//
// One table is built in, and [Update] keeps another in the data folder. Neither is read before a model
// is looked up, and only Update uses the network.
package catalogue

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/model"
)

//go:embed models.txt
var builtInText string

var builtIn = sync.OnceValue(func() table {
	t, err := parseTable(builtInText)
	if err != nil {
		panic(err) // a test reads it
	}
	return t
})

// Entry is what is known of one model.
type Entry struct {
	Name    string       // PROVIDER/MODEL
	Window  int          // the most tokens in a request; zero if unknown
	Price   *model.Price // nil if unknown
	Retires time.Time    // the day on which its provider stops serving it; zero if none is announced
}

// Retired reports whether the model is no longer served.
func (e Entry) Retired(now time.Time) bool { return !e.Retires.IsZero() && !now.Before(e.Retires) }

// Catalogue is the built-in table together with a data folder's. A nil Catalogue has only the first.
// It is safe for concurrent use.
type Catalogue struct {
	tables func() []table // the newest first
}

// Open returns the catalogue of a data folder. If the folder's table turns out to be unreadable,
// warn is told, and the built-in table serves alone.
func Open(dataDir string, warn func(message string)) *Catalogue {
	return &Catalogue{tables: sync.OnceValue(func() []table {
		saved, err := readSaved(dataDir)
		if err != nil {
			warn(fmt.Sprintf("the built-in catalogue is used, since %v: run `troupe models update`", err))
		}
		// A release may be newer than the last update.
		if saved.date.Before(builtIn().date) {
			return []table{builtIn(), saved}
		}
		return []table{saved, builtIn()}
	})}
}

func savedPath(dataDir string) string { return filepath.Join(dataDir, "models.txt") }

// readSaved returns the table in a data folder, which is empty if there is none.
func readSaved(dataDir string) (table, error) {
	text, err := os.ReadFile(savedPath(dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return table{}, nil
	}
	if err != nil {
		return table{}, err
	}
	saved, err := parseTable(string(text))
	if err != nil {
		return table{}, fmt.Errorf("%s is damaged (%w)", savedPath(dataDir), err)
	}
	return saved, nil
}

func (c *Catalogue) newestFirst() []table {
	if c == nil {
		return []table{builtIn()}
	}
	return c.tables()
}

// Date returns the day on which the catalogue was last brought up to date.
func (c *Catalogue) Date() time.Time { return c.newestFirst()[0].date }

// All returns every model, in the order of their names.
func (c *Catalogue) All() []Entry {
	entries := map[string]Entry{}
	for _, t := range slices.Backward(c.newestFirst()) {
		maps.Copy(entries, t.entries)
	}
	return byName(entries)
}

func byName(entries map[string]Entry) []Entry {
	return slices.SortedFunc(maps.Values(entries), func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
}

// Find looks a model up by its provider's name for it, with or without the date of its release.
func (c *Catalogue) Find(provider, id string) (Entry, bool) {
	name := provider + "/" + strings.TrimPrefix(id, "models/")
	for _, candidate := range []string{name, undated(name)} {
		for _, t := range c.newestFirst() {
			if e, ok := t.entries[candidate]; ok {
				return e, true
			}
		}
	}
	var latest Entry
	for _, t := range c.newestFirst() {
		for _, e := range t.entries {
			if strings.HasPrefix(e.Name, name) && undated(e.Name) == name && e.Name > latest.Name {
				latest = e
			}
		}
	}
	return latest, latest.Name != ""
}

func undated(name string) string {
	for _, layout := range []string{"-2006-01-02", "-20060102"} {
		if i := len(name) - len(layout); i > 0 {
			if _, err := time.Parse(layout, name[i:]); err == nil {
				return name[:i]
			}
		}
	}
	return name
}
