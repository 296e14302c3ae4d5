package sqlstore

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/internal/tests/testenv"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	t.Run("errors name the fix and never the password", func(t *testing.T) { openErrors(t, server.URL) })
	t.Run("wakes a worker by a ticket made in the transaction", func(t *testing.T) { ticketsAlone(t, server.NewDatabase(t)) })
	t.Run("finds a run whose ticket is lost", func(t *testing.T) { lostTicket(t, server.NewDatabase(t)) })
	t.Run("applies once a write whose commit went unanswered", func(t *testing.T) { unansweredCommit(t, server.NewDatabase(t)) })
	t.Run("retries a deadlock", func(t *testing.T) { deadlock(t, server.NewDatabase(t)) })
	t.Run("goes on after a restart", func(t *testing.T) { restart(t, server) })
}

func openErrors(t *testing.T, good string) {
	nowhere := testenv.FreeAddr(t)
	for bad, want := range map[string]string{
		"postgres://troupe:" + pgtest.Password + "@" + nowhere + "/x":     "check that it is running",
		"postgres://troupe:" + pgtest.Password + "%zz@" + nowhere + "/x":  "URL is not valid",
		"mysql://troupe:" + pgtest.Password + "@" + nowhere + "/x":        "URL is not valid",
		strings.Replace(good, pgtest.Password, pgtest.Password+"-old", 1): "the login was refused",
		strings.Replace(good, "/postgres?", "/missing?", 1):               "no such database",
		good + "&schema=public": "one of the settings",
		strings.Replace(good, "sslmode=disable", "sslmode=require", 1): "has no TLS",
		good + "&default_transaction_read_only=on":                     "the server is read-only",
	} {
		_, err := OpenPostgres(t.Context(), bad)
		says(t, err, want)
	}
	_, err := poolConfig("postgres://troupe:a@"+pgtest.Password+"@"+nowhere+"/x", pgLease)
	says(t, err, "percent-encode")
}

func ticketsAlone(t *testing.T, url string) {
	s := open(t, url)
	_ = s.write(t.Context(), callTimeout, func(t *tx) error {
		t.queue(store.Run{ID: "rolled back", Pack: pack})
		return store.ErrLost
	})
	create(t, s, "a", step(store.Ready))
	check(t, s.db.read(t.Context(), callTimeout, func(c conn) error {
		if runs := column[string](c.query(`SELECT args->>'run' FROM river_job`)); len(runs) != 1 || runs[0] != "a" {
			t.Errorf("tickets: %q", runs)
		}
		return nil
	}))
	awaitTicket(t, s)
}

func awaitTicket(t *testing.T, s *Store) {
	t.Helper()
	select {
	case <-s.db.tickets(pack):
	case <-time.After(soon):
		t.Fatal("no ticket came")
	}
}

func lostTicket(t *testing.T, url string) {
	s := open(t, url)
	create(t, s, "a", step(store.Ready))
	execute(t, s, `DELETE FROM river_job`)
	nextIs(t, s, "a")
}

// cutter passes on what Postgres says, but when armed hangs up in place of confirming a commit.
type cutter struct {
	client net.Conn
	armed  *atomic.Bool
}

func (c cutter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("COMMIT\x00")) && c.armed.CompareAndSwap(true, false) {
		return 0, io.ErrClosedPipe
	}
	return c.client.Write(p)
}

func throughCutter(t *testing.T, direct string, armed *atomic.Bool) string {
	u, err := url.Parse(direct)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func(addr string) {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", addr); err == nil {
				go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
				go func() { _, _ = io.Copy(cutter{client, armed}, server); _ = client.Close() }()
			}
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u.String()
}

func unansweredCommit(t *testing.T, url string) {
	var armed atomic.Bool
	s := open(t, throughCutter(t, url, &armed))
	spend := store.Change{State: store.Running}
	spend.Charges = []store.Charge{{Time: time.Now(), Usage: model.Usage{InputTokens: 1}}}
	var w store.Writer
	for _, write := range []func(){
		func() { w = create(t, s, "a", step(store.Running, "w")) },
		func() { check(t, w.Append(t.Context(), step(store.Running))) },
		func() { check(t, w.Append(t.Context(), spend)) },
		func() { check(t, s.Answer(t.Context(), "w", nil)) },
	} {
		armed.Store(true)
		write()
		if armed.Load() {
			t.Fatal("no connection was cut")
		}
	}
	if r := get(t, s, "a"); r.Seq != 2 || r.Usage.InputTokens != 1 {
		t.Fatalf("the row is %+v", r)
	}
}

func deadlock(t *testing.T, url string) {
	s := open(t, url+"&deadlock_timeout=50ms")
	var attempts atomic.Int32
	var bothLocked, done sync.WaitGroup
	bothLocked.Add(2)
	create(t, s, "a", step(store.Ended))
	create(t, s, "b", step(store.Ended))
	for _, ids := range [][2]string{{"a", "b"}, {"b", "a"}} {
		done.Go(func() {
			if err := s.write(t.Context(), callTimeout, func(t *tx) error {
				_, _ = lockRun(t, ids[0])
				if attempts.Add(1) <= 2 {
					bothLocked.Done()
					bothLocked.Wait()
				}
				_, err := lockRun(t, ids[1])
				return err
			}); err != nil {
				t.Error(err)
			}
		})
	}
	done.Wait()
	if attempts.Load() < 3 {
		t.Fatal("there was no deadlock")
	}
}

func restart(t *testing.T, server *pgtest.Server) {
	ctx, s, other := t.Context(), open(t, server.URL), open(t, server.URL)
	woken := make(bell, 1)
	w, err := s.Create(ctx, store.Run{ID: "a", Pack: pack}, step(store.Running, "w"), woken.ring)
	check(t, err)
	abandoned := create(t, s, "b", step(store.Running))
	execute(t, s, `UPDATE leases SET renewed = now() - interval '2 hours'`) // as after a long outage

	server.Stop()
	says(t, readsNow(ctx, s), "check that it is running")
	abandoned.Abandon()
	appended, next := make(chan error), make(chan string)
	go func() { appended <- w.Append(ctx, step(store.Running)) }()
	go func() {
		ctx, cancel := context.WithTimeout(ctx, soon)
		defer cancel()
		due, _ := other.Next(ctx, pack, store.Gate{})
		next <- due.ID
	}()
	server.Start()

	check(t, <-appended)
	if id := <-next; id != "b" {
		t.Fatalf("Next = %q, want the abandoned run", id)
	}
	check(t, other.Answer(ctx, "w", nil))
	woken.until(t, "the answer", func() bool {
		in, err := w.Inbox(ctx)
		check(t, err)
		return len(in.Answers) == 1
	})
}
