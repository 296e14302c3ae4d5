//go:build unix

package sqlstore

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/tests/pgtest"
	"github.com/troupe/troupe/store"
)

const (
	workerEnv  = "SQLSTORE_TEST_WORKER"
	shortLease = 4 * time.Second // which a live worker must renew, however busy the machine is
)

func TestMain(m *testing.M) {
	if place := os.Getenv(workerEnv); place != "" {
		serveCommands(place)
		return
	}
	m.Run()
}

// serveCommands is another process on the store. It answers each line of its input with an error or "<nil>".
func serveCommands(place string) {
	ctx := context.Background()
	s, err := tryOpen(place, shortLease)
	fmt.Println(err)
	var w store.Writer
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println(err) {
		switch command, id, _ := strings.Cut(lines.Text(), " "); command {
		case "claim":
			w, err = s.Claim(ctx, id, func() {})
		case "append":
			err = w.Append(ctx, step(store.Running))
		case "flood":
			for seq := w.Run().Seq + 1; w.Append(ctx, step(store.Running)) == nil; seq++ {
				fmt.Println(seq)
			}
		case "linger":
			err = s.write(ctx, 0, func(t *tx) error {
				_, err := lockRun(t, id)
				fmt.Println(err)
				lines.Scan()
				return w.(*writer).apply(t, step(store.Running))
			})
		}
	}
}

type worker struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Scanner
}

func startWorker(t *testing.T, place string) *worker {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"="+place), os.Stderr
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	w := &worker{t, cmd, in, bufio.NewScanner(out)}
	t.Cleanup(w.kill)
	w.expect(nil)
	return w
}

func (w *worker) tell(command string) *worker {
	fmt.Fprintln(w.in, command)
	return w
}

func (w *worker) reply() string {
	w.out.Scan()
	return w.out.Text()
}

func (w *worker) expect(err error) {
	w.t.Helper()
	if got := w.reply(); !strings.Contains(got, fmt.Sprint(err)) {
		w.t.Fatalf("the worker said %q, want %v", got, err)
	}
}

func (w *worker) signal(s syscall.Signal) { check(w.t, w.cmd.Process.Signal(s)) }

func (w *worker) kill() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}

func TestProcesses(t *testing.T) {
	onBoth(t, func(t *testing.T, newPlace func(testing.TB) string) {
		t.Run("that race to claim have one winner", func(t *testing.T) { raceToClaim(t, newPlace(t)) })
		t.Run("that are killed lose no append that returned", func(t *testing.T) { killWhileAppending(t, newPlace(t)) })
	})
}

func raceToClaim(t *testing.T, place string) {
	s := open(t, place)
	workers := []*worker{startWorker(t, place), startWorker(t, place), startWorker(t, place), startWorker(t, place)}
	for i := range 10 {
		if w := create(t, s, fmt.Sprint(i), step([]store.State{store.Ready, store.Running}[i%2])); w != nil {
			w.Abandon()
		}
		for _, w := range workers {
			w.tell(fmt.Sprint("claim ", i))
		}
		var replies []string
		for _, w := range workers {
			replies = append(replies, w.reply())
		}
		slices.Sort(replies)
		if owned := store.ErrOwned.Error(); !slices.Equal(replies, []string{"<nil>", owned, owned, owned}) {
			t.Fatalf("replies: %q", replies)
		}
	}
}

func killWhileAppending(t *testing.T, place string) {
	s, w := open(t, place), startWorker(t, place)
	create(t, s, "a", step(store.Ready))
	w.tell("claim a").expect(nil)
	w.tell("flood")
	acknowledged := 0
	for w.out.Scan() {
		acknowledged, _ = strconv.Atoi(w.out.Text())
		if acknowledged == 100 {
			w.signal(syscall.SIGKILL)
		}
	}
	w.kill()
	if !isURL(place) && !get(t, s, "a").Orphaned {
		t.Fatal("the death was not seen at once")
	}
	nextIs(t, s, "a")
	successor, err := s.Claim(t.Context(), "a", nil)
	check(t, err)
	events, err := s.Events(t.Context(), "a", 0, 0)
	check(t, err)
	if r := successor.Run(); !r.Orphaned || len(events) < max(acknowledged, 100) || r.Seq != int64(len(events)) {
		t.Fatalf("%d events after %d were acknowledged, and the row is %+v", len(events), acknowledged, r)
	}
}

func TestSQLiteDoesNotRobAFrozenOwner(t *testing.T) {
	dir := t.TempDir()
	s, w := open(t, dir), startWorker(t, dir)
	create(t, s, "a", step(store.Ready))
	w.tell("claim a").expect(nil)
	w.signal(syscall.SIGSTOP)
	check(t, s.reap(t.Context()))
	_, err := s.Claim(t.Context(), "a", nil)
	failsWith(t, err, store.ErrOwned)
	w.signal(syscall.SIGCONT)
	w.tell("append").expect(nil)
}

func TestSQLiteKeepsItsFilesPrivateAndTidy(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a new? #100% folder")
	first := open(t, dir)
	create(t, first, "a", step(store.Ready))
	check(t, first.Close())
	w := startWorker(t, dir)
	w.tell("claim a").expect(nil)
	w.kill()
	create(t, open(t, dir), "b", step(store.Running))

	var modes []string
	check(t, filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		modes = append(modes, fmt.Sprintf("%o", info.Mode().Perm()))
		return err
	}))
	// The folder, holders with one lock, the database and its two companions.
	if got := strings.Join(modes, " "); got != "700 700 600 600 600 600" {
		t.Fatalf("modes: %s", got)
	}
}

func TestPostgresTakesRunsFromAFrozenOwner(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL
	s, idle, inTransaction := open(t, url), startWorker(t, url), startWorker(t, url)
	create(t, s, "a", step(store.Parked))
	create(t, s, "b", step(store.Parked))
	idle.tell("claim a").expect(nil)
	inTransaction.tell("claim b").expect(nil)

	ctx, cancel := context.WithTimeout(t.Context(), 2*shortLease)
	defer cancel()
	if id, err := s.Next(ctx, pack, store.Gate{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("Next = %q, %v while the owners renew their leases", id, err)
	}

	inTransaction.tell("linger b").expect(nil)
	idle.signal(syscall.SIGSTOP)
	inTransaction.signal(syscall.SIGSTOP)
	ctx, cancel = context.WithTimeout(t.Context(), soon)
	defer cancel()
	for range 2 {
		due, err := s.Next(ctx, pack, store.Gate{})
		id := due.ID
		check(t, err)
		_, err = s.Claim(ctx, id, nil)
		check(t, err)
	}
	idle.signal(syscall.SIGCONT)
	inTransaction.signal(syscall.SIGCONT)
	idle.tell("append").expect(store.ErrLost)
	inTransaction.tell("go on").expect(errUnavailable)
	inTransaction.tell("append").expect(store.ErrLost)
	if a, b := get(t, s, "a").Seq, get(t, s, "b").Seq; a != 1 || b != 1 {
		t.Fatalf("an old owner wrote: the runs have %d and %d events", a, b)
	}
}
