package service

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/internal/stores/sqlstore"
	"github.com/troupe/troupe/store"
)

func openSQLite(t testing.TB) store.Store {
	s := must(sqlstore.OpenSQLite(t.Context(), t.TempDir()))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// growth is a job at two sizes. prepare sets it up, and returns the part to be measured.
type growth struct {
	name         string
	small, large int
	most         float64 // times the cost that the large one may have
	prepare      func(t testing.TB, s store.Store, n int) (*loadRig, func())
}

var growths = []growth{
	{"children driven by their caller", 200, 2000, 13, children(TakesNone)},
	{"children on a worker", 200, 2000, 13, children(TakesAll)},
	{"cancelling a tree", 1, 10, 13, cancelTree},
	{"messages on a thread", 100, 1000, 1.3, messages},
	{"lists by status", 200, 2000, 1.3, lists},
}

func children(takes Takes) func(testing.TB, store.Store, int) (*loadRig, func()) {
	return func(t testing.TB, s store.Store, n int) (*loadRig, func()) {
		r := newLoadRig(t, s, Config{Takes: takes}, map[string]routine{"lead": {calls: slices.Repeat([]string{"leaf"}, n)}, "leaf": {}})
		return r, func() {
			if takes == TakesAll {
				r.finish("ann", ask("lead"), journal.Completed)
			} else if run := must(r.Run(t.Context(), User{Operator: true}, ask("lead"))); run.ToolCalls != n {
				t.Fatalf("got %+v", run)
			}
		}
	}
}

// cancelTree cancels a tree of n branches, each of 111 runs, whose leaves wait for approvals.
func cancelTree(t testing.TB, s store.Store, n int) (*loadRig, func()) {
	r := newLoadRig(t, s, Config{}, map[string]routine{
		"top":  {calls: slices.Repeat([]string{"mid"}, n)},
		"mid":  {calls: slices.Repeat([]string{"low"}, 10)},
		"low":  {calls: slices.Repeat([]string{"leaf"}, 10)},
		"leaf": {calls: []string{"risky"}},
	})
	run := must(r.Run(t.Context(), User{Operator: true}, ask("top")))
	if len(run.Waiting) != 100*n {
		t.Fatalf("%d leaves wait", len(run.Waiting))
	}
	return r, func() {
		must(r.Cancel(t.Context(), User{Operator: true}, run.ID))
		cancelled := store.Filter{Root: run.ID, Statuses: []string{string(journal.Cancelled)}}
		if got := len(must(s.List(t.Context(), cancelled))); got != 1+111*n {
			t.Fatalf("%d runs were cancelled", got)
		}
	}
}

// messages sends 20 to a thread of n.
func messages(t testing.TB, s store.Store, n int) (*loadRig, func()) {
	r := newLoadRig(t, s, Config{Takes: TakesAll}, map[string]routine{"chat": {}})
	req := ask("chat")
	req.Thread = "long"
	send := func(n int) {
		for range n {
			r.finish("ann", req, journal.Completed)
		}
	}
	send(n)
	return r, func() { send(20) }
}

// lists asks for each status that no run has, among n that wait and n that have completed.
func lists(t testing.TB, s store.Store, n int) (*loadRig, func()) {
	r := newLoadRig(t, s, Config{Takes: TakesAll}, map[string]routine{"quick": {}, "asking": {calls: []string{"risky"}}})
	for range n {
		r.finish("ann", ask("quick"), journal.Completed)
		r.finish("bob", ask("asking"), journal.Waiting)
	}
	return r, func() {
		for _, status := range journal.Statuses() {
			for user, has := range map[string]journal.Status{"ann": journal.Completed, "bob": journal.Waiting} {
				q := RunQuery{Status: journal.Status(status), Page: Page{Size: 50}}
				runs, _, err := r.Runs(t.Context(), User{Name: user}, q)
				if err != nil || (len(runs) == 50) != (q.Status == has) {
					t.Fatalf("%s has %d runs that are %s: %v", user, len(runs), status, err)
				}
			}
		}
	}
}

func TestReadsGrowNoFasterThanTheJob(t *testing.T) {
	for _, g := range growths {
		t.Run(g.name, func(t *testing.T) {
			reads := func(n int) (reads float64) {
				synctest.Test(t, func(t *testing.T) {
					r, job := g.prepare(t, memstore.New(), n)
					synctest.Wait()
					before := r.store.reads.Load()
					job()
					reads = float64(r.store.reads.Load() - before)
				})
				return reads
			}
			small, large := reads(g.small), reads(g.large)
			t.Logf("%.0f reads, and then %.0f", small, large)
			// How many changes a watcher sees at once is up to the scheduler. The square would be 100 times.
			if large > 1.5*g.most*small {
				t.Errorf("that is %.1f times as many", large/small)
			}
		})
	}
}

func TestAThreadStoresItsToolsOnce(t *testing.T) {
	r := newLoadRig(t, memstore.New(), Config{Takes: TakesAll}, map[string]routine{"chat": {}})
	req := ask("chat")
	req.Thread = "t"
	for i := range 3 {
		run := r.finish("ann", req, journal.Completed)
		stored := must(r.store.Events(t.Context(), run.ID, 1, 1))[0]
		if lists := strings.Contains(string(stored.Data), "risky"); lists != (i == 0) {
			t.Errorf("message %d stores %s", i, stored.Data)
		}
		offered := must(journal.Decode(run.ID, stored)).Body.(*journal.ToolsOffered)
		if specs := must(r.runs.Tools(t.Context(), offered)); len(specs) < len(loadSpecs) {
			t.Errorf("message %d has the tools %v", i, specs)
		}
	}
}

func TestAThreadThatMovesBetweenNodesIsReadFromWhereEachLeftIt(t *testing.T) {
	s := memstore.New()
	routines := map[string]routine{"chat": {}}
	nodes := []*loadRig{newLoadRig(t, s, Config{}, routines), newLoadRig(t, s, Config{}, routines)}
	req := ask("chat")
	req.Thread = "t"
	var reads []int64
	for i := range 40 {
		node := nodes[i%2]
		before := node.store.reads.Load()
		must(node.Run(t.Context(), User{Operator: true}, req))
		reads = append(reads, node.store.reads.Load()-before)
	}
	if reads[39] > reads[5] {
		t.Errorf("the reads of each message are %v", reads)
	}
}
