package sqlstore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Each process that listens has a mailbox: a file to which the others append lines, and which it empties as it
// reads. So a message takes no lock and no flush. One that comes between a read and the emptying is lost.
const (
	mailboxFolder   = "mailboxes"
	maxMailboxBytes = 4 << 20 // a process that has stopped reading gets no more
)

func (d *sqlite) mailboxPath(holder string) string {
	return filepath.Join(filepath.Dir(d.path), mailboxFolder, holder)
}

// broadcast also clears away the mailboxes of dead processes.
func (d *sqlite) broadcast(_ context.Context, messages []string) error {
	mailboxes, err := os.ReadDir(d.mailboxPath(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, mailbox := range mailboxes {
		holder := mailbox.Name()
		if holder == d.store.holder {
			continue
		}
		if alive, err := d.alive(nil, holder); err == nil && !alive {
			_ = os.Remove(d.mailboxPath(holder)) // or else the next broadcast does
			continue
		}
		err = errors.Join(err, appendLines(d.mailboxPath(holder), messages))
	}
	return err
}

func appendLines(path string, lines []string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() > maxMailboxBytes {
		return err
	}
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	return err
}

func (d *sqlite) receive() {
	d.store.spawn(func() {
		path := d.mailboxPath(d.store.holder)
		defer os.Remove(path)
		for again := true; again; again = d.store.pause(sqlitePollEvery) {
			info, err := os.Stat(path)
			if err == nil && info.Size() > 0 {
				d.readMailbox(path)
			} else if err != nil && d.makeMailbox(path) != nil {
				d.store.pause(retryEvery)
			}
		}
	})
}

// makeMailbox enlists first, or others would take the mailbox for a dead process's.
func (d *sqlite) makeMailbox(path string) error {
	if err := d.write(d.store.life, 0, func(conn) error { return d.enlist() }); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o600)
}

func (d *sqlite) readMailbox(path string) {
	data, err := os.ReadFile(path)
	if err != nil || os.Truncate(path, 0) != nil {
		return
	}
	for line := range strings.Lines(string(data)) {
		if message, whole := strings.CutSuffix(line, "\n"); whole {
			d.store.listeners.tell(message)
		}
	}
}
