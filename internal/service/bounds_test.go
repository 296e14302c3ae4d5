package service

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func TestReadersThatStallHoldLittleAndStopNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoadRig(t, memstore.New(), Config{}, map[string]routine{"quick": {}})
		large := Request{Agent: "quick", Parts: []model.Part{model.Text(strings.Repeat("x", 4<<20))}}
		stalled, other, small := r.start("flood", large), r.start("other", large), r.start("flood", ask("quick"))
		before := liveMB()

		var readers sync.WaitGroup
		resume := make(chan struct{})
		for i := range 60 {
			stall := func(e journal.Event) error {
				<-resume
				return errors.New(e.Body.Type())
			}
			readers.Go(func() {
				var err error
				if user := (User{Name: "flood"}); i%2 == 0 {
					err = r.Follow(t.Context(), user, stalled, 0, stall)
				} else {
					feed := r.Feed(stalled)
					defer feed.Close()
					err = feed.Play(t.Context(), user, 0, stall, nil)
				}
				if err.Error() != "run.started" {
					t.Errorf("a reader got %v", err)
				}
			})
		}
		synctest.Wait()
		if held := liveMB() - before; held > 40 {
			t.Errorf("60 readers of 4 MiB hold %d MB", held)
		}
		for user, run := range map[string]string{"other": other, "flood": small} {
			if err := r.Events(t.Context(), User{Name: user}, run, 0, func(journal.Event) error { return nil }); err != nil {
				t.Error(err)
			}
		}
		close(resume)
		readers.Wait()
	})
}

func TestAPageOfLargeOutputsIsCutAndTheCursorsReachAll(t *testing.T) {
	routines := map[string]routine{"wordy": {answer: strings.Repeat("x", 1<<20)}}
	r := newLoadRig(t, memstore.New(), Config{Takes: TakesAll}, routines)
	for range 9 {
		r.finish("ann", ask("wordy"), journal.Completed)
	}
	seen := map[string]bool{}
	for q := (RunQuery{Page: Page{Size: 200}}); ; {
		runs, next, err := r.Runs(t.Context(), User{Name: "ann"}, q)
		if err != nil || len(runs) > 4 {
			t.Fatalf("a page has %d runs: %v", len(runs), err)
		}
		for _, run := range runs {
			seen[run.ID] = true
		}
		if q.Cursor = next; next == "" {
			break
		}
	}
	all, _, err := r.Runs(t.Context(), User{Operator: true}, RunQuery{Page: Page{Size: 200}})
	if len(seen) != 9 || len(all) != 9 {
		t.Errorf("the user saw %d runs of 9, and the operator %d: %v", len(seen), len(all), err)
	}
}

func TestRunsThatWaitKeepLittleInMemory(t *testing.T) {
	r := newLoadRig(t, openSQLite(t), Config{Takes: TakesAll}, map[string]routine{"reader": {calls: []string{"large", "risky"}}})
	r.finish("ann", ask("reader"), journal.Waiting)
	before := liveMB()
	for range 8 {
		r.finish("ann", ask("reader"), journal.Waiting)
	}
	if held := liveMB() - before; held > 50 {
		t.Errorf("8 more runs that have each read 10 MiB hold %d MB", held)
	}
}

func TestRetentionPrunesByItselfOnSeveralNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		s := memstore.New()
		routines := map[string]routine{"quick": {}, "asking": {calls: []string{"risky"}}}
		r := newLoadRig(t, s, Config{}, routines)
		operator := User{Operator: true}
		old, waiting := must(r.Run(t.Context(), operator, ask("quick"))), must(r.Run(t.Context(), operator, ask("asking")))
		time.Sleep(2 * day)
		young := must(r.Run(t.Context(), operator, ask("quick")))
		time.Sleep(28*day - 2*time.Hour)

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var nodes []*loadRig
		for range 3 {
			nodes = append(nodes, newLoadRig(t, s, Config{Takes: TakesAll, Retention: 30 * day}, routines))
			go nodes[len(nodes)-1].KeepPruned(ctx)
		}
		kept := func(run *Result) bool {
			_, err := s.Get(ctx, run.ID)
			return !errors.Is(err, store.ErrNotFound)
		}
		time.Sleep(time.Hour + time.Minute)
		if !kept(old) {
			t.Error("a run went before its time")
		}
		time.Sleep(2 * time.Hour)
		if kept(old) || !kept(young) || !kept(waiting) {
			t.Errorf("kept the old run: %v, the young: %v, the waiting: %v", kept(old), kept(young), kept(waiting))
		}
		if turns := must(s.Record(ctx, retentionScope, "load")).Version; turns != 4 {
			t.Errorf("three nodes pruned %d times in just over three hours", turns)
		}
	})
}
