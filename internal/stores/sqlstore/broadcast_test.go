package sqlstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/store"
)

func TestABroadcastReachesOtherProcessesOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, newPlace func(testing.TB) string) {
		place := newPlace(t)
		sender, receiver := open(t, place), open(t, place)
		heard := make(chan string, 10_000)
		defer sender.Listen(func(message string) { t.Errorf("the sender heard %.20q", message) })()
		defer receiver.Listen(func(message string) { heard <- message })()

		longest := strings.Repeat("é", store.MaxMessageBytes/2)
		// A message may be lost, as it is until the receiver has begun to listen.
		for arrived, began := "", time.Now(); arrived != longest; {
			if time.Since(began) > time.Minute {
				t.Fatalf("heard %.20q", arrived)
			}
			check(t, sender.Broadcast(t.Context(), []string{longest}))
			select {
			case arrived = <-heard:
			case <-time.After(100 * time.Millisecond):
			}
		}
		says(t, sender.Broadcast(t.Context(), []string{longest + "x"}), "up to 7000 bytes")
	})
}

func TestTheMailboxOfADeadProcessIsClearedAway(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	mailbox := filepath.Join(dir, mailboxFolder, "dead")
	check(t, os.MkdirAll(filepath.Dir(mailbox), 0o700))
	check(t, os.WriteFile(mailbox, nil, 0o600))
	check(t, s.Broadcast(t.Context(), []string{"text"}))
	_, err := os.Stat(mailbox)
	failsWith(t, err, os.ErrNotExist)
}
