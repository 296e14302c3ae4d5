package runner

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/redact"
)

// restartWith is restart for a process with settings.
func (r *rig) restartWith(s journal.Settings) {
	r.restart()
	r.Origin.Settings = s
}

// serveIn works as a server does, until nothing is due. It needs a synctest bubble.
func (r *rig) serveIn(station string) (faults []error) {
	r.restartWith(journal.Settings{Station: station, Binding: journal.BindsStation})
	r.Serve()
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	go r.NewWorker(1, func(_ string, err error) { faults = append(faults, err) }).Work(ctx)
	synctest.Wait()
	return faults
}

// approvedTree returns a tree of runs whose grandchild's call has just been approved.
func (r *rig) approvedTree(s journal.Settings) string {
	r.chain(journal.Limits{})
	r.restartWith(s)
	result := r.run(task("go"))
	check(r.Decide(r.t.Context(), result.Waiting[0], "ops", yes))
	return result.ID
}

var staging = journal.Settings{Station: "staging", Binding: journal.BindsAll}

func TestARunOfTheFirstReleaseWithNoStationGoesOnInAny(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.approvedTree(journal.Settings{})
		r.serveIn("production")
		root := r.onlyRun()
		r.expect(must(r.Runs.ResultOf(t.Context(), root)), journal.Completed)
		if got := must(r.Runs.Origin(t.Context(), root)).Station; got != "production" {
			t.Errorf("its station is now %q", got)
		}
	})
}

func TestAWorkerGivesBackTheChildOfACommandInAnotherStation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		id := r.approvedTree(staging)
		if faults := r.serveIn("production"); len(faults) != 1 || !errors.Is(faults[0], errElsewhere) {
			t.Errorf("the worker reported %v", faults)
		}
		r.expectCalls()
		if !must(r.Runs.ResultOf(t.Context(), r.onlyRun())).Unqueued {
			t.Error("the result does not say that workers leave the run")
		}
		r.restartWith(staging)
		r.expect(must(r.Drive(t.Context(), id)), journal.Completed)
		r.expectCalls("destroy")
	})
}

func TestARunThatIsGivenBackStaysInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		id := r.approvedTree(staging)
		must(r.store.Claim(t.Context(), id, nil)).Abandon()
		before := r.journal(id)
		r.serveIn("production")
		if root := r.onlyRun(); !root.Orphaned || !root.Unqueued || r.journal(id) != before {
			t.Errorf("the run is %+v:\n%s", root, r.journal(id))
		}
	})
}

func TestAMoveTakesTheWholeTreeAndNoFork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		id := r.approvedTree(journal.Settings{Binding: journal.BindsAll})
		local := journal.Settings{Flags: map[string]string{"model": "local"}, Binding: journal.BindsAll}
		r.restartWith(local)
		must(r.Resume(t.Context(), id, Resumption{Move: true, Unqueued: true}))
		if faults := r.serveIn(""); faults != nil {
			t.Errorf("the worker met the tree: %v", faults)
		}
		r.expectCalls()
		r.restartWith(local)
		r.expect(must(r.Drive(t.Context(), id)), journal.Completed)

		r.restartWith(staging)
		must(r.Fork(t.Context(), id, Forking{ID: "fork", At: r.onlyRun().Seq}))
		r.expect(must(r.Drive(t.Context(), "fork")), journal.Completed)
	})
}

func TestASecretInAnEndpointDoesNotPartARunFromItsProcess(t *testing.T) {
	r := newRig(t)
	r.chain(journal.Limits{})
	r.restartWith(journal.Settings{Flags: map[string]string{"endpoint": "http://localhost/a-secret-path"}, Binding: journal.BindsAll})
	r.Redactor = redact.New("a-secret-path")
	result := r.run(task("go"))
	r.expect(result, journal.Waiting)
	if text := r.journal(result.ID); strings.Contains(text, "a-secret-path") || strings.Contains(text, "run.moved") {
		t.Errorf("the journal is:\n%s", text)
	}
}
