package sqlstore

import (
	"fmt"
	"strings"
)

func (c *liteConn) pendingMigrations() ([]string, error) {
	var format int
	c.query(`PRAGMA user_version`).first(&format)
	return pendingMigrations(format)
}

func (c *liteConn) migrate() error {
	pending, err := c.pendingMigrations() // again, now that no other process can write
	c.script(spellForSQLite(foldAddedColumns(strings.Join(pending, "\n"))))
	convert(c, pending)
	c.script(fmt.Sprintf(`PRAGMA user_version = %d`, len(migrations)))
	return err
}

func spellForSQLite(script string) string {
	return strings.NewReplacer("SERIALKEY", "INTEGER PRIMARY KEY", "INTEGERKEY", "INTEGER PRIMARY KEY",
		"NAME", "TEXT", "BYTES", "BLOB", "CLUSTERED", "WITHOUT ROWID").Replace(script)
}

// foldAddedColumns moves the columns that a script adds to runs into the table's definition, if the script
// has that too. SQLite reads the whole schema again after each ALTER, which a cold start would pay for.
func foldAddedColumns(script string) string {
	const create, alter = "CREATE TABLE runs (", "ALTER TABLE runs ADD COLUMN "
	before, rest, creates := strings.Cut(script, create)
	if !creates {
		return script
	}
	columns, rest, _ := strings.Cut(rest, "\n);")
	var after strings.Builder
	for line := range strings.Lines(rest) {
		if added, adds := strings.CutPrefix(line, alter); adds {
			column, _, _ := strings.Cut(added, ";")
			columns += ",\n  " + column
		} else {
			after.WriteString(line)
		}
	}
	return before + create + columns + "\n);" + after.String()
}
