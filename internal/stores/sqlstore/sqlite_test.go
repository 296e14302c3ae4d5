package sqlstore

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/store"
)

func TestSQLiteNamesAFullDiskAndGoesOnOnceThereIsRoom(t *testing.T) {
	s := open(t, t.TempDir())
	w := create(t, s, "a", step(store.Running))
	large := store.Change{State: store.Ended, Events: []store.Event{{Data: make([]byte, 1<<20)}}}
	execute(t, s, `PRAGMA max_page_count = 100`)
	says(t, w.Append(t.Context(), large), "the disk is full: free some space")
	if r := get(t, s, "a"); r.Seq != 1 || r.State != store.Running {
		t.Fatalf("the failed append left %+v", r)
	}
	execute(t, s, `PRAGMA max_page_count = 100000`)
	check(t, w.Append(t.Context(), large))
}

func TestSQLiteLeavesAloneAFileThatIsNotADatabase(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), sqliteFile), bytes.Repeat([]byte("a diary\n"), 100)
	check(t, os.WriteFile(path, text, 0o600))
	_, err := OpenSQLite(t.Context(), filepath.Dir(path))
	says(t, err, path+": the file is not a troupe store: move it away")
	if after, _ := os.ReadFile(path); !bytes.Equal(after, text) {
		t.Fatal("the file changed")
	}
	_, err = OpenSQLite(t.Context(), path)
	says(t, err, "the folder cannot be written")
}

func TestSQLiteNamesAReadOnlyFolder(t *testing.T) {
	if os.Geteuid() <= 0 {
		t.Skip("permissions bind neither root nor Windows")
	}
	empty, used := t.TempDir(), t.TempDir()
	check(t, open(t, used).Close())
	for _, dir := range []string{empty, used} {
		check(t, os.Chmod(dir, 0o500))
		_, err := OpenSQLite(t.Context(), dir)
		check(t, os.Chmod(dir, 0o700))
		says(t, err, "the folder cannot be written: make it writable")
	}
}

func TestSQLiteFailsOnlyTheFaultyWritesOfAGroup(t *testing.T) {
	s := open(t, t.TempDir())
	put := func(key string, then func(conn) error) *pendingWrite {
		return &pendingWrite{op: func(c conn) error {
			if _, err := putRecord(c, store.Record{Key: key}); err != nil {
				return err
			}
			return then(c)
		}}
	}
	succeed := func(conn) error { return nil }
	group := []*pendingWrite{
		put("first", succeed),
		put("first", succeed),
		put("halfway", func(conn) error { return store.ErrLost }),
		put("broken", func(c conn) error { c.send(`DELETE FROM nowhere`); return nil }),
		put("last", succeed),
	}
	s.db.(*sqlite).commit(group)
	check(t, group[0].err)
	failsWith(t, group[1].err, store.ErrExists)
	failsWith(t, group[2].err, store.ErrLost)
	says(t, group[3].err, "no such table")
	check(t, group[4].err)
	if kept, err := s.FindRecords(t.Context(), store.RecordQuery{}); len(kept) != 2 || kept[0].Key != "last" || kept[1].Key != "first" {
		t.Fatalf("kept %+v, %v", kept, err)
	}
}
