package sqlstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"
)

const (
	busyTimeout   = 10 * time.Second
	maxStatements = 128     // kept prepared on one connection
	maxMemory     = 1 << 30 // address space, with room for a few copies of the largest change
)

// liteConn is one SQLite connection. It goes around database/sql, which would prepare or
// look up each statement again in every transaction.
type liteConn struct {
	*sqlite3.Conn
	statements map[string]*sqlite3.Stmt
	err        error
}

func dialSQLite(uri string) (*liteConn, error) {
	raw, err := sqlite3.OpenContext(sqlite3.WithMaxMemory(context.Background(), maxMemory), uri)
	if err != nil {
		return nil, err
	}
	c := &liteConn{Conn: raw, statements: map[string]*sqlite3.Stmt{}}
	// Without a stable plan, SQLite prepares a statement again for each new LIMIT.
	_, c.err = c.Config(sqlite3.DBCONFIG_ENABLE_QPSG, true)
	if c.err == nil {
		c.err = c.BusyTimeout(busyTimeout)
	}
	c.script(`PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY`)
	if err := c.outcome(nil); err != nil {
		_ = c.close()
		return nil, err
	}
	return c, nil
}

// outcome returns the connection's failure and clears it, or else returns err.
func (c *liteConn) outcome(err error) error {
	if c.err != nil {
		err = c.err
		c.err = nil
	}
	return err
}

func (c *liteConn) failed() bool { return c.err != nil }

func (c *liteConn) script(sql string) {
	if c.err == nil {
		c.err = c.Exec(sql)
	}
}

func (c *liteConn) close() error {
	c.finalize()
	return c.Close()
}

func (c *liteConn) finalize() {
	for sql, stmt := range c.statements {
		if !stmt.Busy() {
			_ = stmt.Close() // only repeats the error of its last run
			delete(c.statements, sql)
		}
	}
}

// toSQLite respells a statement. Hints that only SQLite takes are written as comments.
func toSQLite(sql string) string {
	for _, r := range [][2]string{{"$", "?"}, {" FOR UPDATE", ""}, {"/*", ""}, {"*/", ""}} {
		sql = strings.ReplaceAll(sql, r[0], r[1])
	}
	return sql
}

// bind returns a statement ready to step, or nil after a failure.
func (c *liteConn) bind(sql string, args []any) *sqlite3.Stmt {
	stmt := c.statements[sql]
	if stmt == nil && c.err == nil {
		if len(c.statements) >= maxStatements {
			c.finalize()
		}
		stmt, _, c.err = c.PrepareFlags(toSQLite(sql), sqlite3.PREPARE_PERSISTENT)
		if c.err == nil {
			c.statements[sql] = stmt
		}
	}
	for i := 0; i < len(args) && c.err == nil; i++ {
		c.err = bindValue(stmt, i+1, args[i])
	}
	if c.err != nil {
		return nil
	}
	return stmt
}

func bindValue(stmt *sqlite3.Stmt, param int, value any) error {
	switch v := value.(type) {
	case string:
		return stmt.BindText(param, v)
	case int:
		return stmt.BindInt(param, v)
	case int64:
		return stmt.BindInt64(param, v)
	case float64:
		return stmt.BindFloat(param, v)
	case bool:
		return stmt.BindBool(param, v)
	case []byte:
		if v == nil {
			return stmt.BindNull(param)
		}
		return stmt.BindBlob(param, v)
	}
	return fmt.Errorf("cannot bind a %T", value)
}

func (c *liteConn) send(sql string, args ...any) {
	if stmt := c.bind(sql, args); stmt != nil {
		c.err = stmt.Exec()
	}
}

func (c *liteConn) exec(sql string, args ...any) int64 {
	c.send(sql, args...)
	if c.err != nil {
		return 0
	}
	return c.Changes()
}

func (c *liteConn) query(sql string, args ...any) rows {
	return func(yield func(scan) bool) {
		stmt := c.bind(sql, args)
		if stmt == nil {
			return
		}
		scan := func(dest ...any) {
			for i, d := range dest {
				c.scanValue(stmt, i, d)
			}
		}
		for more := true; more; {
			more = c.err == nil && stmt.Step() && yield(scan)
		}
		if err := stmt.Reset(); c.err == nil {
			c.err = err
		}
	}
}

func (c *liteConn) scanValue(stmt *sqlite3.Stmt, column int, dest any) {
	switch d := dest.(type) {
	case *string:
		*d = stmt.ColumnText(column)
	case *int:
		*d = stmt.ColumnInt(column)
	case *int64:
		*d = stmt.ColumnInt64(column)
	case *float64:
		*d = stmt.ColumnFloat(column)
	case *bool:
		*d = stmt.ColumnBool(column)
	case *[]byte:
		*d = nil
		if stmt.ColumnType(column) != sqlite3.NULL {
			*d = stmt.ColumnBlob(column, []byte{})
		}
	default:
		c.err = fmt.Errorf("cannot scan into a %T", dest)
	}
}

// SQLite has one writer at a time, and no queue.
func (*liteConn) lock(string)        {}
func (*liteConn) ticket(_, _ string) {}

// transact runs op between BEGIN and COMMIT.
func (c *liteConn) transact(op func() error) error {
	if c.send(`BEGIN IMMEDIATE`); c.err != nil {
		return c.outcome(nil)
	}
	err := c.outcome(op())
	if err == nil {
		c.send(`COMMIT`)
		err = c.outcome(nil)
	}
	if err != nil && !c.GetAutocommit() {
		_ = c.Exec(`ROLLBACK`) // err is the cause, and a later BEGIN reports what is left
	}
	return err
}
