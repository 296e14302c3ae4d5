package httpapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/store"
)

const (
	defaultPageSize = 50
	maxPageSize     = 500

	// askingCursor marks a cursor that is still among the runs that ask for the caller's role.
	askingCursor = "asking."
	// nobody is a name that no user has, to select waits by role alone.
	nobody = "\n"
)

var statuses = []journal.Status{
	journal.Queued, journal.Running, journal.Interrupted, journal.Waiting, journal.Completed,
	journal.Failed, journal.LimitReached, journal.RetryRequired, journal.Cancelled,
}

type paging struct {
	Limit  int    `json:"limit,omitempty" jsonschema:"The size of the page: 50 unless given, and 500 at most."`
	Cursor string `json:"cursor,omitempty" jsonschema:"The next_cursor of the page before."`
}

func (p paging) size() int { return min(cmp.Or(p.Limit, defaultPageSize), maxPageSize) }

var errBadCursor = web.Invalid("cursor is not the next_cursor of a page, or its run has been pruned: start again without it")

// checkRunCursor and checkWaitCursor refuse a cursor that names nothing, to which a store would answer as if the list had ended.
func (s *Server) checkRunCursor(ctx context.Context, cursor string) error {
	if wait, asking := strings.CutPrefix(cursor, askingCursor); asking || cursor == "" {
		return s.checkWaitCursor(ctx, wait)
	}
	_, err := s.runner.Get(ctx, cursor)
	if errors.Is(err, store.ErrNotFound) {
		return errBadCursor
	}
	return err
}

func (s *Server) checkWaitCursor(ctx context.Context, cursor string) error {
	if cursor == "" {
		return nil
	}
	_, err := s.exactWait(ctx, cursor)
	if errors.Is(err, errNoApproval) {
		return errBadCursor
	}
	return err
}

// cut takes up to size+1 items, and returns a page and, if there is more, the next one's cursor.
func cut[T any](items []T, size int, cursor func(T) string) ([]T, string) {
	if len(items) <= size {
		return append([]T{}, items...), "" // never null
	}
	return items[:size], cursor(items[size-1])
}

type runQuery struct {
	paging
	Status journal.Status `json:"status,omitempty"`
	Agent  string         `json:"agent,omitempty"`
	Thread string         `json:"thread,omitempty"`
	Root   string         `json:"root,omitempty" jsonschema:"Lists this top-level run and all under it, in place of top-level runs."`
}

func (q runQuery) selects(r *runner.Result) bool {
	return cmp.Or(q.Status, r.Status) == r.Status && cmp.Or(q.Agent, r.Agent) == r.Agent && cmp.Or(q.Thread, r.Thread) == r.Thread
}

type runPage struct {
	Runs       []*runner.Result `json:"runs"`
	NextCursor string           `json:"next_cursor,omitempty"`
}

// listRuns gives a user the runs of others that wait for their role, and then their own.
func (s *Server) listRuns(x *exchange, q runQuery) (page runPage, err error) {
	if q.Status != "" && !slices.Contains(statuses, q.Status) {
		return page, web.Invalid("status must be one of %v", statuses)
	}
	if err := s.checkRunCursor(x.Context(), q.Cursor); err != nil {
		return page, err
	}
	filter := store.Filter{Agent: q.Agent, Thread: q.Thread, Root: q.Root, TopLevel: q.Root == "", Before: q.Cursor}
	var cursors map[string]string // of the runs whose cursor is not their ID
	if q.Root != "" {
		_, err = s.visibleRun(x, q.Root)
	} else if !x.caller.Admin {
		filter.Owner = &x.caller.Name
		if before, asking := strings.CutPrefix(q.Cursor, askingCursor); asking || q.Cursor == "" {
			filter.Before = ""
			page.Runs, cursors, err = s.askingRuns(x, q, before)
		}
	}
	if filter.Limit = q.size() + 1 - len(page.Runs); err == nil && filter.Limit > 0 {
		var more []*runner.Result
		more, err = s.runner.List(x.Context(), filter, q.Status)
		page.Runs = append(page.Runs, more...)
	}
	page.Runs, page.NextCursor = cut(page.Runs, q.size(), func(r *runner.Result) string { return cmp.Or(cursors[r.ID], r.ID) })
	return page, err
}

// askingRuns returns one more than a page of others' runs that wait for the caller's role,
// and the cursor of each. A run stands where the latest such wait does.
func (s *Server) askingRuns(x *exchange, q runQuery, before string) (runs []*runner.Result, cursors map[string]string, err error) {
	cursors = map[string]string{}
	filter := store.WaitFilter{For: &store.User{Name: nobody, Roles: x.caller.Roles}, Before: before, Limit: q.size() + 1}
	if len(x.caller.Roles) == 0 || !slices.Contains([]journal.Status{"", journal.Waiting, journal.Running}, q.Status) {
		return nil, nil, nil
	}
	for {
		waits, err := s.runner.Waits(x.Context(), filter)
		if err != nil {
			return nil, nil, err
		}
		for _, w := range waits {
			if filter.Before = w.ID; w.Owner == x.caller.Name {
				continue
			}
			run, err := s.runner.Result(x.Context(), w.Root)
			if err != nil {
				return nil, nil, err
			}
			if q.selects(run) && latestWait(run, x.caller.Roles) == w.ID {
				if runs, cursors[run.ID] = append(runs, run), askingCursor+w.ID; len(runs) == filter.Limit {
					return runs, cursors, nil
				}
			}
		}
		if len(waits) < filter.Limit {
			return runs, cursors, nil
		}
	}
}

func latestWait(run *runner.Result, roles []string) string {
	for _, w := range slices.Backward(run.Waiting) {
		if slices.Contains(roles, w.Role) {
			return w.ID
		}
	}
	return ""
}
