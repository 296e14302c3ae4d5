package sqlstore

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Deleting runs writes to the log, so on a full disk it could not make room. A server therefore
// keeps a reserve, a file of no meaning, which a delete gives up when the disk is nearly full.

const (
	reserveFile  = "reserve"
	reserveBytes = 16 << 20
	// roomToOpen is enough for the files that SQLite makes beside a database that it opens.
	roomToOpen = 256 << 10
	// lowRoom is the free space under which the disk counts as full: the log alone may need as much.
	lowRoom = 4 << 20
)

// CheckRoom fails if the store is on a disk that is full. Otherwise it keeps the reserve, if there is room for it.
func (s *Store) CheckRoom() error {
	d, onDisk := s.db.(*sqlite)
	if !onDisk {
		return nil
	}
	free, err := freeBytes(filepath.Dir(d.path))
	switch {
	case err != nil:
		return d.explain(err)
	case free < lowRoom:
		return fmt.Errorf("store %s: the disk is full: free some space, or run `troupe runs prune`", d.path)
	case free > 2*reserveBytes:
		d.keepReserve()
	}
	return nil
}

func (d *sqlite) reservePath() string { return filepath.Join(filepath.Dir(d.path), reserveFile) }

// keepReserve does its best: the store works without a reserve.
func (d *sqlite) keepReserve() {
	if info, err := os.Stat(d.reservePath()); err == nil && info.Size() >= reserveBytes {
		return
	}
	file, err := os.OpenFile(d.reservePath(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = io.CopyN(file, rand.Reader, reserveBytes) // zeros take no room on a disk that compresses
}

// drawOnReserve frees up to so many bytes of the reserve, if the disk has fewer than that free.
func (d *sqlite) drawOnReserve(bytes int64) {
	info, err := os.Stat(d.reservePath())
	if err != nil {
		return
	}
	if free, err := freeBytes(filepath.Dir(d.path)); err == nil && free < bytes {
		_ = os.Truncate(d.reservePath(), max(info.Size()-bytes, 0)) // the write that follows reports a fault
	}
}

// makeRoomToDelete gives up the reserve, if the disk is nearly full.
func (s *Store) makeRoomToDelete() {
	if d, onDisk := s.db.(*sqlite); onDisk {
		d.drawOnReserve(reserveBytes)
	}
}
