package sqlstore

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSQLiteGivesANewStoreTheSchemaOfAnUpgradedOne(t *testing.T) {
	old := t.TempDir()
	c, err := dialSQLite(filepath.Join(old, sqliteFile))
	check(t, err)
	c.script(spellForSQLite(format1) + `PRAGMA user_version = 1`)
	check(t, c.outcome(c.close()))

	schema := func(dir string) (definitions []string) {
		check(t, open(t, dir).db.read(t.Context(), 0, func(c conn) error {
			for _, sql := range column[string](c.query(`SELECT sql FROM sqlite_schema ORDER BY name`)) {
				definitions = append(definitions, strings.Join(strings.Fields(sql), ""))
			}
			return nil
		}))
		return definitions
	}
	if created, upgraded := schema(t.TempDir()), schema(old); len(created) == 0 || !slices.Equal(created, upgraded) {
		t.Errorf("a new store has\n%q\nand an upgraded one\n%q", created, upgraded)
	}
	if script := foldAddedColumns(strings.Join(migrations, "\n")); strings.Contains(script, "ALTER TABLE") {
		t.Errorf("a new store is still altered:\n%s", script)
	}
}
