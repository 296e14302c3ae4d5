package catalogue

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/textfile"
)

const (
	maxListBytes = 32 << 20
	fetchTimeout = 2 * time.Minute
)

// Change is what an Update did.
type Change struct {
	File    string    `json:"file"`
	Added   []string  `json:"added"`
	Changed []string  `json:"changed"` // in price, window or the day that they retire
	Skipped []Skipped `json:"skipped"`
}

// Skipped is a row of a list that could not be used. What was known of its model stays.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Update reads lists of models, each at a URL or in a file, into a data folder's table. A model that
// they no longer have is kept. Unless every list is good, the table stays as it was.
func Update(ctx context.Context, dataDir string, sources []string) (*Change, error) {
	change := &Change{File: savedPath(dataDir), Added: []string{}, Changed: []string{}, Skipped: []Skipped{}}
	listed := map[string]Entry{}
	for _, source := range sources {
		data, err := readSource(ctx, source)
		var entries []Entry
		var skipped []Skipped
		if err == nil {
			entries, skipped, err = readList(data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w; the catalogue is left as it was", source, err)
		}
		change.Skipped = append(change.Skipped, skipped...)
		for _, e := range entries {
			listed[e.Name] = e
		}
	}

	// Starting from all that is known keeps an old saved price from outranking a newer built-in one.
	updated := table{date: time.Now().UTC(), entries: map[string]Entry{}}
	for _, e := range Open(dataDir, func(string) {}).All() { // a damaged table is about to be replaced
		updated.entries[e.Name] = e
	}
	for _, e := range byName(listed) {
		if before, known := updated.entries[e.Name]; !known {
			change.Added = append(change.Added, e.Name)
		} else if !reflect.DeepEqual(before, e) {
			change.Changed = append(change.Changed, e.Name)
		}
	}
	maps.Copy(updated.entries, listed)
	if err := replaceFile(change.File, updated.String()); err != nil {
		return nil, err
	}
	return change, nil
}

func readSource(ctx context.Context, source string) ([]byte, error) {
	ctx, stop := context.WithTimeout(ctx, fetchTimeout)
	defer stop()
	list, err := open(ctx, source)
	if err != nil {
		return nil, err
	}
	defer list.Close()
	data, err := io.ReadAll(io.LimitReader(list, maxListBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxListBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxListBytes>>20)
	}
	return data, nil
}

func open(ctx context.Context, source string) (io.ReadCloser, error) {
	if !strings.Contains(source, "://") {
		return os.Open(source)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, fmt.Errorf("it answered HTTP %d", resp.StatusCode)
	}
	return resp.Body, nil
}

// replaceFile writes a file so that a reader finds the old text or the new, even after a crash.
func replaceFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil { // the data folder is private
		return err
	}
	return textfile.Write(path, []byte(text))
}
