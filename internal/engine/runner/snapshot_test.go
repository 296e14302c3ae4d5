package runner

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
	"github.com/troupe/troupe/tool"
)

// watchedStore counts the reads of journals, and may spoil snapshots.
type watchedStore struct {
	store.Store
	reads atomic.Int64
	spoil func([]byte) ([]byte, error)
}

func (s *watchedStore) Events(ctx context.Context, id string, after int64, limit int) ([]store.Event, error) {
	s.reads.Add(1)
	return s.Store.Events(ctx, id, after, limit)
}

func (s *watchedStore) Snapshot(ctx context.Context, id string) ([]byte, error) {
	data, err := s.Store.Snapshot(ctx, id)
	if err == nil && s.spoil != nil {
		return s.spoil(data)
	}
	return data, err
}

// restartWatched is restart with a store that can be watched.
func (r *rig) restartWatched() *watchedStore {
	watched := &watchedStore{Store: r.store}
	r.Runner = New(Config{Store: watched, Pack: "test", Agents: r.Agents})
	return watched
}

func chat(text string) Input {
	in := task(text)
	in.Thread = "chat"
	return in
}

const longThread = 200

// longChat returns the runs of a thread that has been compacted many times. Its first reply has a code.
func (r *rig) longChat() (runs []string) {
	m := plays(says("The code is 7741."), says(strings.Repeat("Indeed. ", 20)))
	m.info.ContextWindow, m.info.Scripted = 2000, true
	r.define(loop.Agent{}, m)
	for i := range longThread {
		runs = append(runs, r.run(chat(fmt.Sprint("Message ", i))).ID)
	}
	return runs
}

func TestANewProcessReadsOnlyTheEndOfALongThread(t *testing.T) {
	r := newRig(t)
	r.longChat()
	for i := range 60 {
		watched := r.restartWatched()
		if i < 30 {
			r.run(chat("More."))
		} else { // as a server does it
			must(r.Drive(t.Context(), must(r.Start(t.Context(), chat("More.")))))
		}
		if reads := watched.reads.Load(); reads > 60 {
			t.Fatalf("message %d read a journal %d times", i, reads)
		}
	}
}

func TestASnapshotThatIsLostOrDamagedCostsOnlyTime(t *testing.T) {
	var heard []string
	for _, spoil := range []func([]byte) ([]byte, error){
		nil,
		func([]byte) ([]byte, error) { return nil, store.ErrNotFound },
		func(data []byte) ([]byte, error) { return data[:len(data)/2], nil },
	} {
		r := newRig(t)
		r.longChat()
		m := plays(says("Yes."))
		r.define(loop.Agent{}, m)
		watched := r.restartWatched()
		watched.spoil = spoil
		r.expect(r.run(chat("Still there?")), journal.Completed)
		heard = append(heard, m.heard())
		if m.heard() != heard[0] || spoil != nil && watched.reads.Load() < longThread {
			t.Errorf("after %d reads the model heard:\n%s\nwant:\n%s", watched.reads.Load(), m.heard(), heard[0])
		}
	}
}

func TestWhatWentBeforeASnapshotCanBeSearchedAndForked(t *testing.T) {
	r := newRig(t)
	runs := r.longChat()
	m := plays(calls(`troupe__read_result {"search":"the code"}`), says("Found it."))
	r.define(loop.Agent{}, m)
	r.restart()
	r.expect(r.run(chat("What was the code?")), journal.Completed)
	if strings.Contains(fmt.Sprint(m.requests[0].Messages[0].Parts), "7741") {
		t.Fatal("the code has not gone")
	}
	contains(t, m.heard(), "The code is 7741.")

	must(r.Fork(t.Context(), runs[1], Forking{ID: "fork", At: 1}))
	r.expect(must(r.Drive(t.Context(), "fork")), journal.Completed)
	if got := m.heard(); got != "Message 0\nThe code is 7741.\nMessage 1\n" {
		t.Errorf("a fork of the second run heard %q", got)
	}
}

func TestAnUnknownOutcomeOutlastsSummariesAndSnapshots(t *testing.T) {
	r := newRig(t)
	r.handle = func(context.Context, *tool.Call) (*tool.Result, error) { return nil, context.DeadlineExceeded }
	r.define(loop.Agent{}, plays(calls("write"), says("It may have worked.")))
	r.run(chat("Write."))
	r.longChat()
	r.define(loop.Agent{}, plays(calls("write")))
	r.restart()
	r.expect(r.run(chat("Write again.")), journal.Waiting)
}

// summarisedChat has a summary written in its last run, which is under the given limits.
func (r *rig) summarisedChat(cheap *fakeModel, limits journal.Limits) *Result {
	m := plays(says(strings.Repeat("Indeed. ", 600)))
	r.define(loop.Agent{}, m)
	for range 5 {
		r.run(chat("More."))
	}
	m = plays(says("Yes."))
	m.info.ContextWindow, m.info.Offline, m.info.Price = 4000, false, &model.Price{}
	cheap.info.Name, cheap.info.Offline = "cheap", false
	r.define(loop.Agent{Limits: limits}, m)
	check(r.agents["main"].SummariseWith(cheap))
	return r.run(chat("Still there?"))
}

func TestASummaryIsReservedForAndChargedLikeATurn(t *testing.T) {
	r := newRig(t)
	cheap := plays(says("They talked."))
	run := r.summarisedChat(cheap, journal.Limits{Cost: 10})
	r.expect(run, journal.Completed)
	if most := cheap.requests[0].MaxTokens; most == 0 || run.Usage.CostUSD != 0.01 || run.Turns != 1 {
		t.Errorf("the cap was %d, and the run is %+v", most, run)
	}
}

func TestAListStandsInForASummaryThatTheLimitCannotPayFor(t *testing.T) {
	r, cheap := newRig(t), plays(says("They talked."))
	run := r.summarisedChat(cheap, journal.Limits{Cost: 0.5})
	r.expect(run, journal.Completed)
	if contains(t, r.journal(run.ID), "the limit on cost leaves no room", "listed below"); len(cheap.requests) > 0 {
		t.Error("the model was asked")
	}
}

func TestASummaryGetsPastItsEndpointsRefusal(t *testing.T) {
	r := newRig(t)
	refusal := &model.Error{Fault: model.Permanent, Message: "no", Concessions: []model.Concession{{What: "usage"}}}
	run := r.summarisedChat(plays(refusal, says("They talked.")), journal.Limits{})
	contains(t, r.journal(run.ID), "> They talked.")
}
