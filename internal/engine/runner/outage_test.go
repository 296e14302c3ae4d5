package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/ctxtime"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

const day = 24 * time.Hour

var overloaded = &model.Error{Fault: model.Transient, Message: "overloaded"}

// serve has a worker take every run, as `troupe serve` does, until stop is called.
func (r *rig) serve() (stop func()) {
	r.retryFor, r.Notify = cmp.Or(r.retryFor, day), true
	r.Serve()
	go r.NewWorker(8, func(_ string, err error) { r.t.Error(err) }).Work(r.t.Context())
	return func() { r.Drain(r.t.Context()) }
}

func (r *rig) queue(n int) (ids []string) {
	for range n {
		ids = append(ids, must(r.Start(r.t.Context(), task("go"))))
	}
	return ids
}

// expectAfter lets time pass, and then wants each run to have a status.
func (r *rig) expectAfter(d time.Duration, status journal.Status, ids ...string) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	for _, id := range ids {
		r.expect(must(r.Runs.Result(r.t.Context(), id)), status)
	}
}

func (r *rig) expectEventsUnder(most int, ids ...string) {
	r.t.Helper()
	for _, id := range ids {
		if events := r.journal(id); strings.Count(events, "\n") >= most {
			r.t.Fatalf("the journal has %d events:\n%.4000s", strings.Count(events, "\n"), events)
		}
	}
}

func (r *rig) webhookEvents() int {
	return must(r.store.CountRecords(r.t.Context(), WebhookScope("test")))
}

// downFor returns a model that fails for a time from now, and then answers.
func downFor(d time.Duration, failure error) *fakeModel {
	back := time.Now().Add(d)
	return plays(func(context.Context) any {
		if time.Now().Before(back) {
			return failure
		}
		return says("done")
	})
}

func TestRunsGoOnByThemselvesSoonAfterAModelIsBack(t *testing.T) {
	for _, c := range []struct {
		runs           int
		outage, within time.Duration
	}{
		{1, 10 * time.Second, 8 * time.Second},
		{200, 10 * time.Second, 10 * time.Second},
		{100, 10 * time.Minute, time.Minute},
		{2, 23 * time.Hour, time.Minute},
	} {
		t.Run(fmt.Sprint(c.runs, " for ", c.outage), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, m := newRig(t), downFor(c.outage, overloaded)
				r.define(loop.Agent{}, m)
				defer r.serve()()
				ids := r.queue(c.runs)
				r.expectAfter(c.outage+c.within, journal.Completed, ids...)
				r.expectEventsUnder(20, ids...)
				if got := r.webhookEvents(); got != c.runs {
					t.Errorf("%d webhook events for %d runs", got, c.runs)
				}
				// However many runs wait, the model gets the first runs' retries and then only probes.
				if failed, most := len(m.requests)-c.runs, 100+int(c.outage/(14*time.Second)); failed > most {
					t.Errorf("%d requests reached the model while it was down, want at most %d", failed, most)
				}
			})
		})
	}
}

func TestARunInAnOutageSaysWhenItIsTriedAndStopsAfterRetryFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{}, downFor(3*time.Hour, overloaded))
		r.retryFor = 2 * time.Hour
		defer r.serve()()
		id := r.queue(1)[0]
		r.expectAfter(time.Hour, journal.RetryRequired, id)
		parked := must(r.Runs.Result(t.Context(), id))
		if wait := time.Until(parked.RetryAt); parked.Ended || wait > time.Minute || parked.Error.Code != "model_unavailable" {
			t.Errorf("got %+v", parked)
		}
		r.expectAfter(3*time.Hour, journal.RetryRequired, id)
		if ended := must(r.Runs.Result(t.Context(), id)); !ended.Ended || r.webhookEvents() != 1 {
			t.Errorf("%d webhook events, and the run is %+v", r.webhookEvents(), ended)
		}
		must(r.Resume(t.Context(), id, Resumption{}))
		r.expectAfter(time.Second, journal.Completed, id)
	})
}

func TestAnyOneOfARunsModelsEndsItsOutage(t *testing.T) {
	for _, down := range [][2]time.Duration{{time.Hour, day}, {day, time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			r, first, second := newRig(t), downFor(down[0], overloaded), downFor(down[1], overloaded)
			second.info.Name = "backup"
			r.define(loop.Agent{}, first, second)
			defer r.serve()()
			ids := r.queue(20)
			r.expectAfter(time.Hour+time.Minute, journal.Completed, ids...)
			r.expectEventsUnder(25, ids...)
		})
	}
}

func TestAModelThatIsDownHoldsUpNoOtherAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, other := newRig(t), plays(says("done"))
		other.info.Name = "other"
		r.define(loop.Agent{}, plays(overloaded))
		r.define(loop.Agent{Name: "other"}, other)
		defer r.serve()()
		r.queue(500)
		in := task("go")
		in.Agent = "other"
		r.expectAfter(10*time.Second, journal.Completed, must(r.Start(t.Context(), in)))
	})
}

func TestARunThatIsHeldBackHearsNothingOfOtherRunsErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{}, plays(&model.Error{Fault: model.Transient, Status: 500, Message: "cannot parse: Ann's address"}))
		defer r.serve()()
		r.expectAfter(time.Minute, journal.RetryRequired, r.queue(20)...)
		r.expectAfter(time.Second, journal.RetryRequired, r.queue(1)...)
		heldBack := r.queue(1)[0]
		r.expectAfter(0, journal.RetryRequired, heldBack)
		if events := r.journal(heldBack); strings.Contains(events, "Ann") || !strings.Contains(events, "HTTP 500") {
			t.Error(events)
		}
	})
}

func TestTriesThatArePaidForAreCountedAndGrowRare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := newRig(t), plays(&model.Error{Fault: model.Transient, Message: "the stream broke off", Usage: tenTokens})
		r.define(loop.Agent{}, m)
		defer r.serve()()
		id := r.queue(1)[0]
		r.expectAfter(day-time.Minute, journal.RetryRequired, id)
		used := must(r.Runs.Result(t.Context(), id)).Usage
		if len(m.requests) > 100 || used.InputTokens != len(m.requests)*tenTokens.InputTokens {
			t.Errorf("%d requests used %+v", len(m.requests), used)
		}
	})
}

func TestARunIsBackWithinAMinuteOfStreamsThatBrokeOffForTen(t *testing.T) {
	brokeOff := &model.Error{Fault: model.Transient, Message: "the stream broke off", Usage: tenTokens}
	for outage := time.Minute; outage <= 10*time.Minute; outage += time.Minute {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.define(loop.Agent{}, downFor(outage, brokeOff))
			defer r.serve()()
			r.expectAfter(outage+time.Minute, journal.Completed, r.queue(1)...)
		})
	}
}

func TestATryThatIsNotStoredReleasesItsHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, first, second := newRig(t), downFor(day, overloaded), downFor(time.Hour, overloaded)
		first.info.Offline, second.info.Offline, second.info.Name = false, false, "backup"
		r.define(loop.Agent{Limits: journal.Limits{Tokens: 5000}}, first, second)
		defer r.serve()()
		r.expectAfter(time.Hour+time.Minute, journal.Completed, r.queue(1)...)
	})
}

func TestAThreadGoesOnWithoutItsRunInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{}, downFor(time.Minute, overloaded))
		defer r.serve()()
		first := must(r.Start(t.Context(), onThread("go")))
		r.expectAfter(30*time.Second, journal.RetryRequired, first)
		r.expectAfter(2*time.Minute, journal.Completed, must(r.Start(t.Context(), onThread("again"))))
		r.expectAfter(0, journal.Cancelled, first)
	})
}

// flakyServer is the rig's tools, with a server s that is down for a time.
type flakyServer struct {
	rigTools
	down     *atomic.Bool
	required bool
}

func (s flakyServer) ListWithServers(ctx context.Context) ([]tool.Spec, []tool.Server, error) {
	switch {
	case !s.down.Load():
		return s.rigTools.ListWithServers(ctx)
	case s.required:
		return nil, nil, errors.New(`required server "s" is down`)
	}
	return nil, []tool.Server{{Name: "s", Down: "refused"}}, nil
}

func TestRunsGoOnByThemselvesOnceAServerIsBack(t *testing.T) {
	for _, required := range []bool{true, false} {
		for _, approved := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				r := newServerRig(t)
				server := flakyServer{rigTools{r}, new(atomic.Bool), required}
				r.define(loop.Agent{}, plays(calls("s__destroy"), says("done")))
				r.agents["main"].Tools = server
				defer r.serve()()
				server.down.Store(!approved)
				in := task("go")
				in.AutoApprove = !approved
				id := must(r.Start(t.Context(), in))
				if approved {
					r.expectAfter(time.Second, journal.Waiting, id)
					server.down.Store(true)
					check(r.Decide(t.Context(), must(r.Runs.Result(t.Context(), id)).Waiting[0], "ops", yes))
				}
				r.expectAfter(3*time.Hour, journal.RetryRequired, id)
				server.down.Store(false)
				r.expectAfter(30*time.Second, journal.Completed, id)
				r.expectCalls("s__destroy")
				r.expectEventsUnder(20, id)
			})
		}
	}
}

// killDuring has a process take a run, and die once it has been at work for a time.
func (r *rig) killDuring(d time.Duration, id string) {
	r.restart()
	r.Serve()
	ctx, kill := context.WithTimeout(r.t.Context(), d)
	defer kill()
	_, _ = r.help(ctx, id, nil) // it is cut off, unless the run has stopped
}

func slowly(d time.Duration) func(context.Context) any {
	return func(ctx context.Context) any {
		if ctxtime.Sleep(ctx, d) != nil {
			return ctx.Err()
		}
		return says("done")
	}
}

func TestARunOutlastsManyDeathsInQuickSuccession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{}, plays(slowly(20*time.Second)))
		id := r.queue(1)[0]
		for range 12 {
			r.killDuring(time.Second, id)
		}
		r.killDuring(time.Minute, id)
		r.expectAfter(0, journal.Completed, id)
	})
}

func TestARunThatKeepsKillingItsWorkerIsStoppedAndCanBeResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, m := newRig(t), plays(slowly(time.Hour))
		r.define(loop.Agent{}, m)
		id := r.queue(1)[0]
		for range 12 {
			r.killDuring(time.Minute, id)
		}
		stopped := must(r.Runs.Result(t.Context(), id))
		r.expect(stopped, journal.RetryRequired)
		if stopped.Error.Code != "crash_loop" || !stopped.Ended || len(m.requests) != 8 {
			t.Errorf("after %d requests it is %+v", len(m.requests), stopped)
		}
		r.expect(r.resume(id, Resumption{}), journal.Completed)
	})
}

// pickyStore refuses the changes that refuse has an error for.
type pickyStore struct {
	store.Store
	refuse func(store.Change) error
}

func (s pickyStore) Claim(ctx context.Context, id string, wake func()) (store.Writer, error) {
	w, err := s.Store.Claim(ctx, id, wake)
	return pickyWriter{w, s.refuse}, err
}

type pickyWriter struct {
	store.Writer
	refuse func(store.Change) error
}

func (w pickyWriter) Append(ctx context.Context, c store.Change) error {
	if err := w.refuse(c); err != nil {
		return err
	}
	return w.Writer.Append(ctx, c)
}

// refuseEvents has the store refuse each change with an event that holds some text.
func (r *rig) refuseEvents(text string, refusal error) {
	r.Runner.store = pickyStore{r.store, func(c store.Change) error {
		for _, e := range c.Events {
			if strings.Contains(string(e.Data), text) {
				return refusal
			}
		}
		return nil
	}}
}

func TestAStepThatIsTooLargeToStoreFailsItsRunAtOnce(t *testing.T) {
	r := newRig(t)
	r.define(loop.Agent{}, plays(calls("write"), says("done")))
	r.refuseEvents("did write", store.ErrTooLarge)
	result := must(r.Drive(t.Context(), r.queue(1)[0]))
	r.expect(result, journal.Failed)
	contains(t, r.journal(result.ID), `"code":"too_large"`, "outcome is unknown")
	r.expectCalls("write")
}

func TestAWriteThatNeverSucceedsIsGivenUpAndItsRunCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.define(loop.Agent{Members: members("child")}, plays(calls("child"+job), says("done")))
		r.define(loop.Agent{Name: "child"}, plays(says("poison")))
		r.refuseEvents(`"outcome":"returned"`, errors.New("the store chokes on it"))
		r.Serve()
		go r.NewWorker(2, func(string, error) {}).Work(t.Context())
		defer r.Drain(t.Context())
		id := r.queue(1)[0]
		r.expectAfter(time.Minute, journal.RetryRequired, id)
		contains(t, r.journal(id), "crash_loop")
		check(r.askToStop(t.Context(), id))
		r.expectAfter(time.Minute, journal.Cancelled, id)
	})
}

func TestManyLargeAnswersDoNotAddUpToAWriteThatIsTooLarge(t *testing.T) {
	const children = 16
	r := newRig(t)
	var handOvers []string
	for range children {
		handOvers = append(handOvers, "child"+job)
	}
	r.define(loop.Agent{Members: members("child")}, plays(calls(handOvers...), says("done")))
	r.define(loop.Agent{Name: "child"}, plays(says(strings.Repeat("x", largeBatch/8))))
	// A store's real limit would take a minute to reach.
	r.Runner.store = pickyStore{r.store, func(c store.Change) error {
		size := 0
		for _, e := range c.Events {
			size += len(e.Data)
		}
		if size > largeBatch*3/2 {
			return store.ErrTooLarge
		}
		return nil
	}}
	id := r.queue(1)[0]
	// Every answer is in the inbox before the parent goes on.
	check(r.execute(t.Context(), id, nil, nil, func() {}))
	for _, child := range must(r.store.List(t.Context(), store.Filter{States: []store.State{store.Ready}})) {
		check(r.execute(t.Context(), child.ID, nil, nil, func() {}))
	}
	if result := must(r.Drive(t.Context(), id)); result.Status != journal.Completed || result.ToolCalls != children {
		t.Errorf("it is %s after %d calls: %+v", result.Status, result.ToolCalls, result.Error)
	}
}
