package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

const eventsPerRead = 256

// ReadPage reads the next page of a journal. It may be called again for the same page.
type ReadPage func() ([]store.Event, error)

// A Throttle says when a page of events may be in memory. release is called once the page has been visited.
type Throttle func(ctx context.Context, read ReadPage) (page []store.Event, release func(), err error)

// Throttled returns a Reader whose Events and Follow get each page through t.
func (r *Reader) Throttled(t Throttle) *Reader {
	return &Reader{store: r.store, pack: r.pack, throttle: t}
}

// Events calls visit for each stored event of a run with Seq above after.
func (r *Reader) Events(ctx context.Context, id string, after int64, visit func(journal.Event) error) error {
	return r.weighedEvents(ctx, id, after, func(e journal.Event, _ int) error { return visit(e) })
}

func (r *Reader) weighedEvents(ctx context.Context, id string, after int64, visit func(journal.Event, int) error) error {
	for limit := eventsPerRead; ; {
		page, release, err := r.page(ctx, func() ([]store.Event, error) { return r.store.Events(ctx, id, after, limit) })
		if err != nil {
			return err
		}
		last := len(page) < limit && DataBytes(page) < store.EventPageBytes
		err = visitPage(id, page, release, visit)
		if err != nil || last {
			return err
		}
		after = page[len(page)-1].Seq
		limit = min(2*len(page), eventsPerRead) // a database may send all that it is asked for
	}
}

func (r *Reader) page(ctx context.Context, read ReadPage) (page []store.Event, release func(), err error) {
	if r.throttle != nil {
		return r.throttle(ctx, read)
	}
	page, err = read()
	return page, func() {}, err
}

// DataBytes returns the size of the events' data.
func DataBytes(page []store.Event) (size int) {
	for _, e := range page {
		size += len(e.Data)
	}
	return size
}

func visitPage(id string, page []store.Event, release func(), visit func(journal.Event, int) error) error {
	defer release()
	for i := range page {
		event, err := journal.Decode(id, page[i])
		if errors.Is(err, journal.ErrUnknownType) {
			return fmt.Errorf("run %s was written by a later version of troupe, so upgrade this one: %w", id, err)
		} else if err != nil {
			return &damageError{id, err}
		}
		weight := weightOf(page[i])
		page[i].Data = nil // or a slow visit would keep the event in memory twice
		if err := visit(event, weight); err != nil {
			return err
		}
	}
	return nil
}

var errFound = errors.New("found")

// Tools returns the tools of an event, which may refer to an earlier run of its thread for them.
func (r *Reader) Tools(ctx context.Context, offered *journal.ToolsOffered) (specs []tool.Spec, err error) {
	list := offered.Tools
	if offered.ListedIn != "" {
		err := r.Events(ctx, offered.ListedIn, 0, func(e journal.Event) error {
			if b, ok := e.Body.(*journal.ToolsOffered); ok && b.Digest == offered.Digest && b.ListedIn == "" {
				list = b.Tools
				return errFound
			}
			return nil
		})
		if err == nil {
			return nil, &damageError{offered.ListedIn, errors.New("it lacks a list of tools that a later run refers to")}
		}
		if !errors.Is(err, errFound) {
			return nil, err
		}
	}
	if err := json.Unmarshal(list, &specs); err != nil {
		return nil, fmt.Errorf("a list of tools in the journal is damaged: %w", err)
	}
	return specs, nil
}
