package service

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/stores/memstore"
)

// These tests run on the clock of synctest, which moves only when all goroutines wait.

var crowd = map[string]routine{
	"quick": {takes: 100 * time.Millisecond},
	"long":  {takes: 2 * time.Second},
	"stuck": {calls: []string{"slow"}},
	"steps": {calls: []string{"step"}, takes: 100 * time.Millisecond},
	"step":  {calls: []string{"quick"}, takes: 100 * time.Millisecond},
	"top":   {calls: slices.Repeat([]string{"mid"}, 12)},
	"mid":   {calls: slices.Repeat([]string{"low"}, 12)},
	"low":   {calls: slices.Repeat([]string{"long"}, 12)},
}

func underEachWorker(t *testing.T, test func(*testing.T, *loadRig)) {
	for name, takes := range map[string]Takes{"serve": TakesAll, "mcp": TakesCalledFor} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newLoadRig(t, memstore.New(), Config{Takes: takes}, crowd)) })
		})
	}
}

func TestAFloodAtMostDoublesAnothersTime(t *testing.T) {
	for _, c := range []struct {
		name, flood string
		runs        int
		user, agent string
	}{
		{"a full queue", "long", 2000, "other", "quick"},
		{"a full queue of the same agent", "long", 2000, "other", "long"},
		{"a team behind a queue", "long", 320, "other", "steps"},
		{"one large team", "top", 1, "other", "quick"},
		{"a slow tool", "stuck", 128, "other", "quick"},
		{"a slow tool of the same user", "stuck", 128, "flood", "quick"},
	} {
		t.Run(c.name, func(t *testing.T) {
			underEachWorker(t, func(t *testing.T, r *loadRig) {
				alone := r.timed(c.user, c.agent)
				r.flood("flood", c.flood, c.runs)
				time.Sleep(1100 * time.Millisecond)
				beside := r.timed(c.user, c.agent)
				t.Logf("%v alone, and %v beside the flood", alone, beside)
				if beside > 2*alone {
					t.Fail()
				}
			})
		})
	}
}

func TestALoneUserHasNearlyAllOfTheQueueAndThePlaces(t *testing.T) {
	underEachWorker(t, func(t *testing.T, r *loadRig) {
		queued := r.flood("flood", "stuck", 2000)
		synctest.Wait()
		time.Sleep(100 * time.Millisecond)
		queued += r.flood("flood", "stuck", 2000)
		time.Sleep(slowToolTime / 2)
		atWork := int(r.tools.mostSlow.Load())
		if atWork != 61 || queued-atWork < 900 || queued-atWork >= DefaultMaxQueued {
			t.Errorf("%d runs are at work, and %d are queued", atWork, queued-atWork)
		}
	})
}

func TestATeamsChildrenDoNotQueueBehindTheirOwnersLaterRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newLoadRig(t, memstore.New(), Config{Takes: TakesAll, Load: Load{MaxRunning: 2}}, crowd)
		began := time.Now()
		team := r.start("backend", ask("steps"))
		r.flood("backend", "long", 320)
		must(r.Await(t.Context(), User{Name: "backend"}, team))
		if took := time.Since(began); took > 10*time.Second { // five turns, each after at most one long run
			t.Errorf("the team took %v", took)
		}
	})
}

func TestOneUserCannotTakeEveryHeldRequest(t *testing.T) {
	for limit, want := range map[int]int{2: 2, 64: 61} {
		s := newLoadRig(t, memstore.New(), Config{Load: Load{MaxRunning: limit}}, nil)
		held := 0
		for {
			_, release, err := s.Hold(t.Context(), User{Name: "flood"})
			if err != nil {
				break
			}
			defer release()
			held++
		}
		_, release, err := s.Hold(t.Context(), User{Name: "other"})
		if held != want || err != nil {
			t.Fatalf("of %d, one user holds %d, and another gets %v", limit, held, err)
		}
		release()
	}
}
