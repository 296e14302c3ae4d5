package sqlstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/troupe/troupe/store"
)

// List implements store.Store.
func (s *Store) List(ctx context.Context, f store.Filter) (runs []store.Run, err error) {
	sql, args := listRuns(f)
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		runs, err = s.describe(c, scanRuns(c.query(sql, args...))...)
		return err
	})
	return runs, err
}

// Waits implements store.Store.
func (s *Store) Waits(ctx context.Context, f store.WaitFilter) (waits []store.Wait, err error) {
	sql, args := listWaits(f)
	err = s.db.read(ctx, callTimeout, func(c conn) error {
		waits = nil
		for scan := range c.query(sql, args...) {
			waits = append(waits, scanWait(scan))
		}
		return nil
	})
	return waits, err
}

// listRuns adds its conditions in order of how few rows each is likely to select.
func listRuns(f store.Filter) (string, []any) {
	q := listing{table: "runs"}
	q.prefix(f.IDPrefix)
	q.anyOf(q.equal("root", given(f.Root)...))
	if f.Thread != "" {
		q.anyOf(q.equal("thread", f.Thread))
		q.where = append(q.where, `thread <> ''`)
	}
	states := make([]string, len(f.States))
	for i, state := range f.States {
		states[i] = string(state)
	}
	if f.Owner != nil && *f.Owner != "" {
		q.anyOf(q.equal("owner", *f.Owner))
	}
	q.anyOf(q.equal("status", f.Statuses...))
	q.anyOf(q.equal("state", states...))
	if f.Owner != nil && *f.Owner == "" {
		q.anyOf(q.equal("owner", ""))
	}
	q.anyOf(q.equal("pack", given(f.Pack)...))
	if f.Agent != "" {
		q.where = append(q.where, `agent = `+q.arg(f.Agent))
	}
	if f.TopLevel {
		q.where = append(q.where, `parent = ''`)
	}
	return q.sql(runColumns, f.Before, f.Limit)
}

func listWaits(f store.WaitFilter) (string, []any) {
	q := listing{table: "waits"}
	q.anyOf(q.equal("root", given(f.Root)...))
	q.prefix(f.IDPrefix)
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
	page := ` ORDER BY n DESC LIMIT ` + q.arg(sqlLimit(limit))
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
