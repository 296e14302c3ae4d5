package trigger

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/app"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var operator = service.User{Operator: true}

const agents = `
version: 1
name: test
models:
  slow: {provider: script, replies: [{text: done, delay: 25m}]}
  costly: {provider: script, replies: [{text: done, usage: {input_tokens: 100000}}]}
agents:
  quick: {model: fixed}
  slow: {model: slow}
  costly: {model: costly}
  typed: {model: fixed, input: {type: object, required: [day], properties: {day: {type: string}}}}
`

// fleet is any number of nodes on one store. Its tests begin at midnight UTC, on 1 January 2000.
type fleet struct {
	t      *testing.T
	store  store.Store
	offset atomic.Int64 // how far the nodes' wall clocks have been set forward
	load   service.Load
	takes  service.Takes
}

func inFleet(t *testing.T, test func(*testing.T, *fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, store: memstore.New(), takes: service.TakesAll}
		t.Cleanup(func() { f.store.Close() })
		test(t, f)
	})
}

type node struct {
	*Set
	stop func()
}

// start serves a pack with the given keys beside its agents.
func (f *fleet) start(keys string) node {
	dir := f.t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "troupe.yaml"), []byte(agents+keys), 0o600); err != nil {
		f.t.Fatal(err)
	}
	a := app.New(must(app.Load(app.Options{Path: dir, DataDir: dir})), f.store)
	config := service.ConfigOf(a)
	config.Takes, config.Load = f.takes, f.load
	svc := service.New(config)
	set := New(svc, f.store, a.Pack.Triggers)
	set.now = func() time.Time { return time.Now().Round(0).Add(time.Duration(f.offset.Load())) }

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { svc.Work(ctx) })
	running.Go(func() { set.Keep(ctx, slog.New(slog.DiscardHandler)) })
	stop := sync.OnceFunc(func() {
		cancel()
		running.Wait()
		svc.Close()
		a.Close()
	})
	f.t.Cleanup(stop)
	synctest.Wait()
	return node{set, stop}
}

func (f *fleet) setClock(by time.Duration) { f.offset.Add(int64(by)) }

// inputs returns what each stored run was given, the oldest first.
func (n node) inputs() (inputs []string) {
	synctest.Wait()
	ctx := context.Background()
	for _, run := range slices.Backward(must(n.store.List(ctx, store.Filter{}))) {
		var started struct{ Input []model.Part }
		if err := json.Unmarshal(must(n.store.Events(ctx, run.ID, 0, 1))[0].Data, &started); err != nil {
			panic(err)
		}
		inputs = append(inputs, model.TextOf(started.Input))
	}
	return inputs
}

// ran checks the hours and minutes that the stored runs were told they were due at.
func (n node) ran(t *testing.T, want string) {
	t.Helper()
	var times []string
	for _, input := range n.inputs() {
		_, due, _ := strings.Cut(input, "This run was due at ")
		times = append(times, must(time.Parse(time.RFC3339+".", due)).Format("15:04"))
	}
	if got := strings.Join(times, " "); got != want {
		t.Errorf("ran %q, want %q", got, want)
	}
}

func (n node) last() []Past { return must(n.List(context.Background(), operator))[0].Last }

func (n node) pruneAll() {
	synctest.Wait()
	ctx := context.Background()
	must(n.service.Prune(ctx, operator, must(n.service.Prunable(ctx, operator, time.Now().Add(time.Hour)))))
}

const everyTen = "triggers: {poll: {agent: quick, every: 10m, input: Check.}}"

func TestEachDueTimeHasOneRunOnAnyNumberOfNodes(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(everyTen)
		for range 4 {
			f.start(everyTen)
		}
		time.Sleep(35 * time.Minute)
		n.ran(t, "00:10 00:20 00:30")
		if last := n.last(); len(last) != 3 || last[0].Kind != Started || last[0].Status != "completed" {
			t.Errorf("the outcomes are %+v", last)
		}
	})
}

func TestAfterDowntimeOnlyTheLatestMissedTimeRuns(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		time.Sleep(15 * time.Minute)
		n := f.start(everyTen)
		n.ran(t, "") // a new trigger has missed nothing
		n.stop()
		time.Sleep(40 * time.Minute)
		f.start(everyTen).stop()
		f.start(everyTen).ran(t, "00:50")
	})
}

func TestAChangedScheduleHasMissedNothingAndSurvivesARollingDeploy(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		old := f.start("triggers: {poll: {agent: quick, every: 20m, input: Check.}}")
		time.Sleep(15 * time.Minute)
		f.start(everyTen)
		time.Sleep(20 * time.Minute)
		old.ran(t, "00:20 00:30")
	})
}

func TestAPrunedRunIsNotStartedAgain(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(everyTen)
		time.Sleep(11 * time.Minute)
		n.pruneAll()
		n.stop()
		n = f.start(everyTen)
		n.ran(t, "")
		if last := n.last(); len(last) != 1 || last[0].Run == "" || last[0].Status != "" {
			t.Errorf("the outcomes are %+v", last)
		}
	})
}

// forgetful finds no receipt, as a process does that looked just before another started the run.
type forgetful struct{ store.Store }

func (forgetful) Record(context.Context, string, string) (store.Record, error) {
	return store.Record{}, store.ErrNotFound
}

func TestAStalledNodeCannotStartARunThatHasComeAndGone(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(everyTen)
		time.Sleep(11 * time.Minute)
		n.pruneAll()
		stalled := New(n.service, forgetful{f.store}, n.triggers)
		poll := n.triggers["poll"]
		k := &keeper{Set: stalled, trigger: poll, log: slog.New(slog.DiscardHandler)}
		if err := k.settle(t.Context(), poll.Schedule.Latest(time.Now())); err != nil {
			t.Fatal(err)
		}
		n.ran(t, "")
	})
}

func TestAClockSetBackRepeatsNothing(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(everyTen)
		time.Sleep(35 * time.Minute)
		n.pruneAll()
		f.setClock(-30 * time.Minute)
		f.start(everyTen)
		time.Sleep(40 * time.Minute)
		n.ran(t, "00:40")
	})
}

func TestAClockThatWasFarAheadDoesNotStopTheSchedule(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		const year = 365 * 24 * time.Hour
		n := f.start(everyTen)
		f.setClock(year + 3*time.Hour)
		time.Sleep(time.Minute)
		f.setClock(-year - 3*time.Hour)
		time.Sleep(20 * time.Minute)
		n.ran(t, "03:00 00:10 00:20")
	})
}

func TestReceiptsAreBoundedAndTheSweptOnesStillGuard(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		const keys = "triggers: {poll: {agent: quick, every: 1s, input: Check.}}"
		n := f.start(keys)
		time.Sleep((keptDueTimes + 100) * time.Second)
		n.pruneAll()
		if count := must(f.store.CountRecords(t.Context(), n.scope(n.triggers["poll"]))); count != keptDueTimes {
			t.Errorf("%d receipts are kept", count)
		}
		f.setClock(-(keptDueTimes + 90) * time.Second)
		time.Sleep(200 * time.Second)
		n.ran(t, "")
	})
}

func TestDaylightSavingNeitherSkipsNorRepeatsARun(t *testing.T) {
	for _, c := range []struct{ from, cron, want string }{
		{"2000-04-02T05:00:00Z", "30 2 * * *", "2000-04-02T03:30:00-04:00"},
		{"2000-10-29T04:00:00Z", "30 1 * * *", "2000-10-29T01:30:00-04:00"},
	} {
		inFleet(t, func(t *testing.T, f *fleet) {
			f.setClock(time.Until(must(time.Parse(time.RFC3339, c.from))))
			n := f.start("triggers: {nightly: {agent: quick, cron: " + c.cron + ", timezone: America/New_York, input: Audit.}}")
			time.Sleep(4 * time.Hour)
			if got := n.inputs(); !slices.Equal(got, []string{"Audit.\n\nThis run was due at " + c.want + "."}) {
				t.Errorf("%s ran %q", c.cron, got)
			}
		})
	}
}

func TestADueTimeIsSkippedWhileTheLastIsAtWork(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		const keys = "triggers: {poll: {agent: slow, every: 10m, input: Check.}}"
		n := f.start(keys)
		f.start(keys)
		time.Sleep(41 * time.Minute)
		n.ran(t, "00:10 00:40")
		last := n.last()
		if len(last) != 4 || last[1].Kind != Skipped || !strings.Contains(last[1].Reason, last[3].Run) {
			t.Errorf("the outcomes are %+v", last)
		}
	})
}

func TestARunThatIsLeftToACommandHoldsUpTheScheduleOnlyWhileAtWork(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(everyTen)
		byHand := service.Request{Agent: "slow", Parts: []model.Part{model.Text("Check.")}, Unqueued: true}
		started := must(n.service.Start(t.Context(), ownerOf(n.triggers["poll"]), byHand))
		time.Sleep(11 * time.Minute)
		must(n.service.Drive(t.Context(), operator, started.ID)) // until 00:36
		time.Sleep(5 * time.Minute)

		var kinds []Kind
		for _, past := range slices.Backward(n.last()) {
			kinds = append(kinds, past.Kind)
		}
		if !slices.Equal(kinds, []Kind{Started, Skipped, Skipped, Started}) {
			t.Errorf("the outcomes are %v", kinds)
		}
	})
}

func TestAContractGetsTheDueTimeThroughTheTemplate(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start(`triggers: {daily: {agent: typed, every: 1h, input: {day: "{{ due[:10] }}"}}}`)
		time.Sleep(time.Hour)
		if got := n.inputs(); !slices.Equal(got, []string{`{"day":"2000-01-01"}`}) {
			t.Errorf("ran %q", got)
		}
	})
}

func TestABudgetsRefusalIsTheLastOutcome(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		n := f.start("budgets: [{per: hour, each: user, tokens: 50000}]\n" +
			"triggers: {poll: {agent: costly, every: 20m, input: Check.}}")
		time.Sleep(41 * time.Minute)
		if last := n.last(); len(last) != 2 || last[0].Kind != Refused || !strings.Contains(last[0].Reason, "budget") {
			t.Errorf("the outcomes are %+v", last)
		}
		time.Sleep(20 * time.Minute)
		n.ran(t, "00:20 01:00")
	})
}

func TestADueTimeThatMeetsAFullQueueIsShownAndTriedAgain(t *testing.T) {
	inFleet(t, func(t *testing.T, f *fleet) {
		f.takes, f.load = service.TakesNone, service.Load{MaxQueued: 1}
		n := f.start(everyTen)
		other := service.Request{Agent: "quick", Parts: []model.Part{model.Text("hello")}}
		queued := must(n.service.Start(t.Context(), operator, other))
		must(n.service.Start(t.Context(), service.User{Name: "ann"}, other)) // a second user may pass the limit by one
		time.Sleep(12 * time.Minute)
		if last := n.last(); len(last) != 1 || last[0].Kind != Refused || !strings.Contains(last[0].Reason, "queued") {
			t.Errorf("the outcomes are %+v", last)
		}
		must(n.service.Drive(t.Context(), operator, queued.ID))
		time.Sleep(time.Minute)
		if last := n.last(); len(last) != 2 || last[0].Kind != Started || last[0].Due.Minute() != 10 {
			t.Errorf("the outcomes are %+v", last)
		}
	})
}
