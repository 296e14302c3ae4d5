package sqlstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/troupe/troupe/internal/stores/storekit"
	"github.com/troupe/troupe/store"
)

// List implements store.Store.
func (s *Store) List(ctx context.Context, f store.Filter) (runs []store.Run, err error) {
	sql, args := listRuns(f)
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		var rows []runRow
		page := storekit.Page{MaxBytes: f.MaxBytes}
		for scan := range c.query(sql, args...) {
			row := scanRun(scan)
			rows = append(rows, row)
			if page.Fills(row.Summary) {
				break
			}
		}
		runs, err = s.describe(c, rows...)
		return err
	})
	return runs, err
}

// Waits implements store.Store.
func (s *Store) Waits(ctx context.Context, f store.WaitFilter) (waits []store.Wait, err error) {
	sql, args := listWaits(f)
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		waits = nil
		page := storekit.Page{MaxBytes: f.MaxBytes}
		for scan := range c.query(sql, args...) {
			wait := scanWait(scan)
			waits = append(waits, wait)
			if page.Fills(wait.Data) {
				break
			}
		}
		return nil
	})
	return waits, err
}

// listRuns adds its conditions in order of how few rows each is likely to select.
func listRuns(f store.Filter) (string, []any) {
	q := listing{table: "runs"}
	var owner, states []string
	if f.Owner != nil {
		owner = []string{*f.Owner}
	}
	for _, state := range f.States {
		states = append(states, string(state))
	}
	root, agent := given(f.Root), given(f.Agent)

	q.prefix(f.IDPrefix)
	q.anyOf(q.pair("root", root, "status", f.Statuses))
	q.anyOf(q.equal("root", root...))
	if f.Thread != "" {
		q.anyOf(q.equal("thread", f.Thread))
		q.where = append(q.where, `thread <> ''`)
	}
	if f.Busy != nil {
		q.busy(f)
	}
	q.anyOf(q.pair("owner", owner, "status", f.Statuses))
	q.anyOf(q.pair("agent", agent, "status", f.Statuses))
	q.anyOf(q.equal("status", f.Statuses...))
	q.anyOf(q.equal("state", states...))
	q.anyOf(q.pair("owner", owner, "agent", agent))
	q.anyOf(q.equal("owner", owner...))
	q.anyOf(q.equal("agent", agent...))
	q.anyOf(q.equal("pack", given(f.Pack)...))
	if f.TopLevel {
		q.where = append(q.where, `parent = ''`)
	}
	return q.sql(runColumns, f.Before, f.Limit)
}

func listWaits(f store.WaitFilter) (string, []any) {
	q := listing{table: "waits"}
	q.prefix(f.IDPrefix)
	inTree := q.equal("root", given(f.Root)...)
	if f.Pending && inTree != nil {
		inTree[0].index = "root_pending"
	}
	q.anyOf(inTree)
	if !f.Pending {
		q.read(path{}) // the other indexes hold pending waits only
	}
	if f.For != nil {
		paths := q.equal("owner", f.For.Name)
		for _, role := range f.For.Roles {
			paths = append(paths, q.equal("role", given(role)...)...)
		}
		q.anyOf(paths)
	}
	q.anyOf(q.equal("kind", f.Kinds...))
	q.anyOf(q.equal("pack", given(f.Pack)...))
	if f.Pending {
		q.read(path{index: "pending"})
		q.where = append(q.where, `state = 'pending'`)
	}
	return q.sql(waitColumns, f.Before, f.Limit)
}

func given(value string) []string {
	if value == "" {
		return nil
	}
	return []string{value}
}

// listing builds a query for the newest rows of a table that meet some conditions. The first
// condition chooses the indexes, so that the cost follows the page and not the table.
type listing struct {
	table string
	paths []path // a row is found by any of these
	where []string
	args  []any
	// sorted says that the rows are few, and are to be found first and then sorted.
	sorted bool
}

// path is a condition, and the index that serves it. Either may be empty.
type path struct{ index, where string }

func (q *listing) arg(v any) string {
	q.args = append(q.args, v)
	return "$" + strconv.Itoa(len(q.args))
}

func (q *listing) equal(column string, values ...string) []path {
	var paths []path
	for _, v := range values {
		paths = append(paths, path{column, column + ` = ` + q.arg(v)})
	}
	return paths
}

// pair returns the paths through the index on two columns. It returns none unless both have values.
func (q *listing) pair(first string, firstValues []string, second string, secondValues []string) []path {
	if len(firstValues) == 0 || len(secondValues) == 0 {
		return nil
	}
	var paths []path
	for _, a := range q.equal(first, firstValues...) {
		for _, b := range q.equal(second, secondValues...) {
			paths = append(paths, path{first + `_` + second, a.where + ` AND ` + b.where})
		}
	}
	return paths
}

// busy requires that a run's tree is busy. Finding those trees costs in proportion to the work in hand.
func (q *listing) busy(f store.Filter) {
	const timers = `due > 0 AND state = 'parked' AND `
	overdue := timers + `due <= ` + q.arg(time.Now().UnixMicro())
	if f.Pack != "" {
		overdue += ` AND pack = ` + q.arg(f.Pack)
	}
	roots := `SELECT root FROM runs /*INDEXED BY runs_state*/ WHERE state IN ('ready', 'running')
		UNION SELECT root FROM runs /*INDEXED BY runs_timer*/ WHERE ` + overdue + `
		UNION SELECT root FROM runs /*INDEXED BY runs_timer_status*/ WHERE ` + timers + `status = ` + q.arg(f.Busy.Status)
	column := "root"
	if f.TopLevel {
		column = "id"
	}
	q.sorted = q.paths == nil
	q.anyOf([]path{{column, column + ` IN (` + roots + `)`}})
}

func (q *listing) prefix(p string) {
	if p != "" {
		q.anyOf([]path{{"id", `id >= ` + q.arg(p) + ` AND id < ` + q.arg(p+string(unicode.MaxRune))}})
	}
}

// read chooses the paths, unless they are chosen already.
func (q *listing) read(paths ...path) (chosen bool) {
	if q.paths != nil {
		return false
	}
	q.paths = paths
	return true
}

// anyOf requires one of the conditions, if there are any.
func (q *listing) anyOf(paths []path) {
	if len(paths) == 0 || q.read(paths...) {
		return
	}
	conditions := make([]string, len(paths))
	for i, p := range paths {
		conditions[i] = p.where
	}
	q.where = append(q.where, `(`+strings.Join(conditions, ` OR `)+`)`)
}

func (q *listing) sql(columns, before string, limit int) (string, []any) {
	q.read(path{})
	if before != "" {
		q.where = append(q.where, `n < (SELECT n FROM `+q.table+` WHERE id = `+q.arg(before)+`)`)
	}
	order := `n`
	if q.sorted {
		order = `n + 0` // which no index holds
	}
	page := ` ORDER BY ` + order + ` DESC LIMIT ` + q.arg(sqlLimit(limit))
	if len(q.paths) == 1 {
		return `SELECT ` + columns + q.from(q.paths[0]) + page, q.args
	}
	pages := make([]string, len(q.paths))
	for i, p := range q.paths {
		pages[i] = `SELECT n FROM (SELECT n` + q.from(p) + page + `) AS page`
	}
	union := strings.Join(pages, ` UNION ALL `)
	return fmt.Sprintf(`SELECT %s FROM %s WHERE n IN (%s)%s`, columns, q.table, union, page), q.args
}

func (q *listing) from(p path) string {
	hint := `NOT INDEXED`
	if p.index != "" {
		hint = `INDEXED BY ` + q.table + `_` + p.index
	}
	from := ` FROM ` + q.table + ` /*` + hint + `*/`
	if where := append(given(p.where), q.where...); len(where) > 0 {
		from += ` WHERE ` + strings.Join(where, ` AND `)
	}
	return from
}
