package sqlstore

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// runRow is a row of the runs table.
type runRow struct {
	store.Run
	n      int64
	holder string
	epoch  int64
	due    int64
}

const (
	runFields = `id, pack, agent, owner, thread, previous, parent, root, original,
		state, status, holder, epoch, cancel, due, seq, turns, tool_calls,
		input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, cost_usd, estimated, unpriced,
		created, updated, summary, unqueued, team`
	runColumns = `n, ` + runFields
)

func scanRun(scan scan) runRow {
	var r runRow
	var created, updated int64
	u := &r.Usage
	scan(&r.n, &r.ID, &r.Pack, &r.Agent, &r.Owner, &r.Thread, &r.Previous, &r.Parent, &r.Root, &r.Original,
		(*string)(&r.State), &r.Status, &r.holder, &r.epoch, &r.Cancel, &r.due, &r.Seq, &r.Turns, &r.ToolCalls,
		&u.InputTokens, &u.CachedInputTokens, &u.CacheWriteTokens, &u.OutputTokens, &u.CostUSD, &u.Estimated, &u.Unpriced,
		&created, &updated, &r.Summary, &r.Unqueued, &r.Team)
	r.Created = fromMicros(created)
	r.Updated = fromMicros(updated)
	if r.State == store.Parked && r.due > 0 {
		r.WakeAt = fromMicros(r.due)
	}
	return r
}

func scanRuns(rows rows) []runRow {
	var runs []runRow
	for scan := range rows {
		runs = append(runs, scanRun(scan))
	}
	return runs
}

// insertRun stores r and sets r.n, unless the ID is taken.
func insertRun(c conn, r *runRow) (inserted bool) {
	u := r.Usage
	return c.query(`INSERT INTO runs (`+runFields+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
		$14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30)
		ON CONFLICT (id) DO NOTHING RETURNING n`,
		r.ID, r.Pack, r.Agent, r.Owner, r.Thread, r.Previous, r.Parent, r.Root, r.Original,
		string(r.State), r.Status, r.holder, r.epoch, r.Cancel, r.due, r.Seq, r.Turns, r.ToolCalls,
		u.InputTokens, u.CachedInputTokens, u.CacheWriteTokens, u.OutputTokens, u.CostUSD, u.Estimated, u.Unpriced,
		r.Created.UnixMicro(), r.Updated.UnixMicro(), r.Summary, r.Unqueued, r.Team).first(&r.n)
}

const selectRun = `SELECT ` + runColumns + ` FROM runs WHERE id = $1`

func getRun(c conn, id string) (runRow, error) { return oneRun(c.query(selectRun, id), id) }

func lockRun(c conn, id string) (runRow, error) {
	return oneRun(c.query(selectRun+` FOR UPDATE`, id), id)
}

func oneRun(rows rows, id string) (runRow, error) {
	for scan := range rows {
		return scanRun(scan), nil
	}
	return runRow{}, noRun(id)
}

func noRun(id string) error { return fmt.Errorf("run %q: %w", id, store.ErrNotFound) }

func (s *Store) alive(c conn, holder string) (bool, error) {
	if holder == "" || holder == s.holder {
		return holder != "", nil
	}
	return s.db.alive(c, holder)
}

// describe returns rows as callers see them, with Orphaned worked out.
func (s *Store) describe(c conn, rows ...runRow) ([]store.Run, error) {
	var runs []store.Run
	alive := map[string]bool{}
	for _, r := range rows {
		if _, known := alive[r.holder]; !known {
			var err error
			alive[r.holder], err = s.alive(c, r.holder)
			if err != nil {
				return nil, err
			}
		}
		r.Orphaned = r.State == store.Running && !alive[r.holder]
		runs = append(runs, r.Run)
	}
	return runs, nil
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, id string) (store.Run, error) {
	var runs []store.Run
	err := s.db.read(ctx, callTimeout, func(c conn) error {
		r, err := getRun(c, id)
		if err == nil {
			runs, err = s.describe(c, r)
		}
		return err
	})
	if err != nil {
		return store.Run{}, err
	}
	return runs[0], nil
}

// Events implements store.Store.
func (s *Store) Events(ctx context.Context, id string, after int64, limit int) (events []store.Event, err error) {
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		var n int64
		if !c.query(`SELECT n FROM runs WHERE id = $1`, id).first(&n) {
			return noRun(id)
		}
		events = readEvents(c, n, min(max(after, 0), eventsPerRun), limit, storekit.EventPage(limit))
		return nil
	})
	return events, err
}

func readEvents(c conn, run, after int64, limit int, page storekit.Page) []store.Event {
	var events []store.Event
	for scan := range c.query(`SELECT key, time, type, data FROM events WHERE key > $1 AND key < $2 ORDER BY key LIMIT $3`,
		eventKey(run, after), eventKey(run+1, 0), sqlLimit(limit)) {
		var e store.Event
		var key, at int64
		scan(&key, &at, &e.Type, &e.Data)
		e.Seq = key % eventsPerRun
		e.Time = fromMicros(at)
		events = append(events, e)
		if page.Fills(e.Data) {
			break
		}
	}
	return events
}

func insertEvents(c conn, run, after int64, events []store.Event) {
	for i, e := range events {
		c.send(`INSERT INTO events (key, time, type, data) VALUES ($1, $2, $3, $4)`,
			eventKey(run, after+int64(i)+1), e.Time.UnixMicro(), e.Type, e.Data)
	}
}

func sqlLimit(limit int) int {
	if limit <= 0 {
		return math.MaxInt32
	}
	return limit
}

// Cancel implements store.Store.
func (s *Store) Cancel(ctx context.Context, id string) error {
	return s.write(ctx, callTimeout, func(t *tx) error {
		top, err := getRun(t, id)
		if err != nil {
			return err
		}
		// A child may be born before its parent is locked, so look again until none is left.
		for {
			ids := uncancelled(t, top)
			if len(ids) == 0 {
				return nil
			}
			for _, id := range slices.Backward(ids) {
				if r, err := lockRun(t, id); err == nil && r.State != store.Ended {
					t.send(`UPDATE runs SET cancel = TRUE WHERE n = $1`, r.n)
					t.wake(r)
				}
			}
		}
	})
}

// uncancelled returns the runs under top that have yet to be asked to stop, parents first.
func uncancelled(c conn, top runRow) []string {
	var ids []string
	inside := map[string]bool{}
	const sql = `SELECT id, parent, state <> 'ended' AND NOT cancel FROM runs WHERE root = $1 ORDER BY n`
	for scan := range c.query(sql, top.Root) {
		var id, parent string
		var going bool
		scan(&id, &parent, &going)
		inside[id] = id == top.ID || inside[parent]
		if inside[id] && going {
			ids = append(ids, id)
		}
	}
	return ids
}
